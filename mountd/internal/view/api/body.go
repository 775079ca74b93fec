package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// bodyLimit is smaller for those who could otherwise fill the daemon's memory
// without a token.
func (q *request) bodyLimit() int64 {
	switch {
	case q.unknown != nil:
		return min(q.Limits.Body, 4<<10)
	case q.caller.guest != nil:
		return min(q.Limits.Body, maxGuestBody)
	}
	return q.Limits.Body
}

func (q *request) limitBody(t route) error {
	limit := q.bodyLimit()
	if t.upload != "" {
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
	case q.r.Method == http.MethodPut:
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

// decodeBody reads one JSON object, whatever the Content-Type, since curl -d
// gives a wrong one. No body is as good as an empty object.
func decodeBody[Body any](text []byte) (body Body, err error) {
	if !utf8.Valid(text) {
		return body, fs.Errorf(syscall.EINVAL, "the body is not UTF-8, as JSON must be")
	}
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return body, nil
	}
	if text[0] != '{' {
		return body, fs.Errorf(syscall.EINVAL, "the body is not a JSON object; %s", fieldList[Body]())
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return body, fs.Errorf(syscall.EINVAL, "%.80s cannot be or hold a JSON %.40s; /openapi.json has its type", mistyped.Field, mistyped.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return body, fs.Errorf(syscall.EINVAL, "the body is not valid JSON: %w", err)
	}
	if err != nil {
		return body, fs.Errorf(syscall.EINVAL, "%.120s; %s", strings.TrimPrefix(err.Error(), "json: "), fieldList[Body]())
	}
	if decoder.InputOffset() < int64(len(text)) {
		return body, fs.Errorf(syscall.EINVAL, "the body goes on after its JSON object; send one")
	}
	return body, nil
}

func fieldList[Body any]() string {
	var names []string
	for field := range reflect.TypeFor[Body]().Fields() {
		name, _ := jsonName(field)
		names = append(names, name)
	}
	return "this route takes " + strings.Join(names, ", ")
}

func jsonName(field reflect.StructField) (name string, optional bool) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name, options != ""
}

func errMissing(field string) error {
	return fs.Errorf(syscall.EINVAL, "%s is missing or empty; give it in the body", field)
}

// blame names the field that the core found malformed.
func blame(field string, err error) error {
	if fs.Errno(err) == syscall.EINVAL {
		return fmt.Errorf("%s: %w", field, err)
	}
	return err
}
