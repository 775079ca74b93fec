package api

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// bind makes an operation's request from an HTTP one. Its sandbox is the route's.
// The struct of package wire that it embeds is the body. Any other field comes from
// the path's wildcard or the declared parameter that has its JSON name, and a list
// from each parameter of that name.
func bind[Request ops.Request](q *request, like Request) (Request, error) {
	made := reflect.New(reflect.TypeOf(like)).Elem()
	err := q.fill(made)
	return made.Interface().(Request), err
}

func isBody(field reflect.StructField) bool {
	return field.Anonymous && field.Type.PkgPath() == reflect.TypeFor[wire.Done]().PkgPath()
}

// bodyType returns nil for a request that has no body.
func bodyType(request reflect.Type) reflect.Type {
	for field := range request.Fields() {
		if isBody(field) {
			return field.Type
		}
	}
	return nil
}

func (q *request) fill(request reflect.Value) (err error) {
	for field, value := range request.Fields() {
		switch {
		case field.Type == reflect.TypeFor[ops.On]():
			value.Set(reflect.ValueOf(q.on()))
		case isBody(field):
			err = q.readJSON(value.Addr().Interface())
		case field.Anonymous:
			err = q.fill(value)
		case field.IsExported():
			name, _ := jsonName(field)
			if list, isList := value.Addr().Interface().(*[]string); isList {
				*list = q.r.URL.Query()[name]
			} else {
				err = ops.Blame(name, parseField(q.argument(name), value.Addr().Interface()))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *request) argument(name string) string {
	if slices.Contains(q.route.parameters(), name) {
		return q.r.URL.Query().Get(name)
	}
	return q.r.PathValue(name)
}

func parseField(text string, into any) (err error) {
	if text == "" {
		return nil
	}
	switch field := into.(type) {
	case *string:
		*field = text
	case *uint16:
		*field, err = ops.ParsePort(text, 1)
	case **int:
		*field = new(int)
		if **field, err = strconv.Atoi(text); err != nil {
			return fs.Errorf(syscall.EINVAL, "give a whole number")
		}
	case *int64:
		if *field, err = strconv.ParseInt(text, 10, 64); err != nil || *field < 0 {
			return fs.Errorf(syscall.EINVAL, "give a whole number, of 0 or more")
		}
	case *bool:
		if *field, err = strconv.ParseBool(text); err != nil {
			return fs.Errorf(syscall.EINVAL, "give true or false")
		}
	default:
		return fmt.Errorf("a %T cannot come from a URL", into)
	}
	return err
}
