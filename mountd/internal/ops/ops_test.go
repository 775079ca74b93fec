package ops

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// jsonNames lists a request's fields, with those of the structs that it embeds.
func jsonNames(request reflect.Type) (names []string) {
	for field := range request.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous {
			names = append(names, jsonNames(field.Type)...)
		} else if field.IsExported() {
			names = append(names, name)
		}
	}
	return names
}

// Of two fields with one name, JSON would silently lose one or both.
func TestEveryFieldOfARequestHasItsOwnJSONName(t *testing.T) {
	for _, operation := range Operations() {
		names := jsonNames(reflect.TypeOf(operation.Request))
		for i, name := range names {
			if name == "" || slices.Contains(names[:i], name) {
				t.Errorf("%s has the fields %q", operation.Name, names)
			}
		}
	}
}
