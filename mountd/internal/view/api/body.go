package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// bodyLimit is smaller for those who could otherwise fill the daemon's memory
// without a token.
func (q *request) bodyLimit() int64 {
	switch {
	case q.unknown != nil:
		return min(q.Limits.Body, 4<<10)
	case q.caller.IsGuest():
		return min(q.Limits.Body, maxGuestBody)
	}
	return q.Limits.Body
}

func (q *request) limitBody() error {
	limit := q.bodyLimit()
	if q.route.upload != "" {
		limit = q.Limits.Upload
	}
	if q.r.ContentLength > limit {
		return q.errTooLarge(limit)
	}
	q.r.Body = http.MaxBytesReader(q.w.ResponseWriter, q.r.Body, limit)
	return nil
}

func (q *request) errTooLarge(limit int64) error {
	remedy := "send less"
	switch {
	case q.r.Method == http.MethodPut || q.route.upload != "":
		remedy += ", or raise limits.upload in config.toml"
	case limit == q.Limits.Body:
		remedy += ", or raise limits.body in config.toml"
	}
	return fs.Errorf(syscall.EFBIG, "the body is over the limit of %s; %s", sandbox.FormatSize(limit), remedy)
}

func (q *request) readBody() ([]byte, error) {
	text, err := io.ReadAll(q.r.Body)
	if err != nil {
		return nil, fs.Errorf(syscall.EINVAL, "the body was cut short: %w", err)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// readJSON reads the body into what a pointer leads to.
func (q *request) readJSON(body any) error {
	text, err := q.readBody()
	if err != nil {
		return err
	}
	return decodeBody(text, body)
}

// decodeBody reads one JSON object, whatever the Content-Type, since curl -d
// gives a wrong one. No body is as good as an empty object.
func decodeBody(text []byte, body any) error {
	if !utf8.Valid(text) {
		return fs.Errorf(syscall.EINVAL, "the body is not UTF-8, as JSON must be")
	}
	// A prune is mostly sent with no body, for which many clients write null.
	_, mayBeNull := body.(*wire.Prune)
	if text = bytes.TrimSpace(text); len(text) == 0 || mayBeNull && string(text) == "null" {
		return nil
	}
	if text[0] != '{' {
		return fs.Errorf(syscall.EINVAL, "the body is not a JSON object; %s", fieldList(body))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fs.Errorf(syscall.EINVAL, "%.80s has a JSON %.40s where it takes %s", mistyped.Field, mistyped.Value, typeName(mistyped.Type))
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return fs.Errorf(syscall.EINVAL, "the body is not valid JSON: %w", err)
	}
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "%.120s; %s", strings.TrimPrefix(err.Error(), "json: "), fieldList(body))
	}
	if decoder.InputOffset() < int64(len(text)) {
		return fs.Errorf(syscall.EINVAL, "the body goes on after its JSON object; send one")
	}
	return nil
}

// typeName says what JSON a Go type is read from.
func typeName(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return typeName(t.Elem())
	case t.Kind() == reflect.String, t == reflect.TypeFor[[]byte]():
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "an array"
	case zero.CanInt(), zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	}
	return "an object"
}

func fieldList(body any) string { return "this route takes " + fieldNames(reflect.TypeOf(body).Elem()) }

func fieldNames(body reflect.Type) string {
	var names []string
	for _, field := range jsonFields(body) {
		name, _ := jsonName(field)
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// jsonFields has those of an embedded struct in its place, as JSON does. reflect.VisibleFields
// would lose a field that is named like its struct.
func jsonFields(body reflect.Type) (fields []reflect.StructField) {
	for field := range body.Fields() {
		if field.Anonymous && field.Tag.Get("json") == "" {
			fields = append(fields, jsonFields(field.Type)...)
			continue
		}
		fields = append(slices.DeleteFunc(fields, func(hidden reflect.StructField) bool { return hidden.Name == field.Name }), field)
	}
	return fields
}

func jsonName(field reflect.StructField) (name string, optional bool) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name, options != ""
}
