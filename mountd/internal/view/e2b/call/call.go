// Package call is what the handlers of E2B's API have in common: a request
// whose caller is known, and E2B's forms of answer and error.
package call

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
)

// Config is what every handler is made of.
type Config struct {
	Ops    *ops.Service
	Host   *sandbox.Host
	Body   int64 // the most bytes of JSON in a request
	Upload int64 // the most bytes of a file or an archive
}

// A Route is one of the REST API. Serve finds the key and the rate checked, and
// an error that it returns becomes the answer.
type Route struct {
	Pattern string // as for http.ServeMux
	Serve   func(*Call) error
}

// A Call is one request. Its context ends when its key is revoked.
type Call struct {
	Config
	W       http.ResponseWriter
	R       *http.Request
	Key     *token.Token // that the request has, or that gave its access token
	Caller  ops.Caller
	Sandbox *sandbox.Sandbox // whose guest the request is for; nil in the REST API

	begun bool // the answer has a status
}

type contextKey struct{}

// New begins a call, which From then finds in the context of its R.
func New(config Config, w http.ResponseWriter, r *http.Request) *Call {
	c := &Call{Config: config}
	c.W, c.R = reply{w, &c.begun}, r.WithContext(context.WithValue(r.Context(), contextKey{}, c))
	return c
}

// From returns the call that a request's context belongs to.
func From(ctx context.Context) *Call { return ctx.Value(contextKey{}).(*Call) }

// On names the call's sandbox in an operation.
func (c *Call) On() ops.On { return ops.At(c.Sandbox) }

// Do returns the caller's way to the operations.
func (c *Call) Do() ops.Doer { return c.Ops.As(c.Caller) }

// Ask runs an operation for the caller.
func Ask[Out any](c *Call, request ops.Typed[Out]) (Out, error) {
	return ops.Ask(c.R.Context(), c.Do(), request)
}

// Read decodes the body, if there is one. It passes over unknown fields, as each new SDK sends more.
func (c *Call) Read(body any) error {
	text, err := io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, c.Body))
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	return Decode(text, body)
}

// Decode is Read for a body that has been read already.
func Decode(text []byte, body any) error {
	err := json.Unmarshal(text, body)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return fs.Errorf(syscall.EINVAL, "%.80s cannot be a JSON %.40s", mistyped.Field, mistyped.Value)
	}
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "the body is not the JSON that this route takes: %w", err)
	}
	return nil
}

// Send answers with JSON, or with no body if that is nil.
func (c *Call) Send(status int, body any) error {
	if body == nil {
		c.W.WriteHeader(status)
		return nil
	}
	c.W.Header().Set("Content-Type", "application/json")
	c.W.WriteHeader(status)
	_ = json.NewEncoder(c.W).Encode(body) // the client has gone
	return nil
}

// A reply notes that it has begun.
type reply struct {
	http.ResponseWriter
	begun *bool
}

func (w reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w reply) WriteHeader(status int) {
	*w.begun = true
	w.ResponseWriter.WriteHeader(status)
}

func (w reply) Write(p []byte) (int, error) {
	*w.begun = true
	return w.ResponseWriter.Write(p)
}

// Flush is here for connect-go, which does not look for Unwrap.
func (w reply) Flush() {
	*w.begun = true
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}
