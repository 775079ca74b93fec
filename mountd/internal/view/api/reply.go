package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/web"
	"harness/mountd/wire"
)

// A reply remembers its status, which is 0 until it has begun.
type reply struct {
	http.ResponseWriter
	status int
}

func (w *reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *reply) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *reply) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.status = http.StatusOK
	}
	return w.ResponseWriter.Write(p)
}

func sendJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // the client has gone
}

// send answers with JSON, and the route's status.
func (q *request) send(body any) error {
	if made, ok := body.(wire.Sandbox); ok && q.route.status == http.StatusCreated {
		q.w.Header().Set("Location", "/sandboxes/"+made.ID)
	}
	sendJSON(q.w, q.route.status, body)
	return nil
}

func (q *request) sendText(text string) error {
	q.w.Header().Set("Content-Type", plainText+"; charset=utf-8")
	_, err := io.WriteString(q.w, text)
	return err
}

// sendStream answers with bytes of the route's media type.
func (q *request) sendStream(content io.Reader) error {
	q.w.Header().Set("Content-Type", q.route.download)
	_, err := io.Copy(q.w, content)
	return err
}

// A statusError is one of the few refusals that HTTP tells apart and errno does not.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

func (q *request) retryAfter(wait time.Duration) {
	q.w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
}

func (q *request) refuse(err error) {
	if q.w.status != 0 {
		// Too late for a status. A cut connection keeps a part from passing for the whole.
		panic(http.ErrAbortHandler)
	}
	err = q.caller.explain(err)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = q.errTooLarge(tooLarge.Limit)
	}
	if retry, ok := errors.AsType[sandbox.RetryError](err); ok {
		q.retryAfter(retry.After)
	}
	status := web.StatusOf(fs.Errno(err))
	if chosen, ok := errors.AsType[statusError](err); ok {
		status = chosen.status
	}
	if status == http.StatusUnauthorized {
		q.w.Header().Set("WWW-Authenticate", `Bearer realm="harness"`)
	}
	if status == http.StatusInternalServerError {
		q.Host.Log.Warn("request failed", "route", q.r.Pattern, "error", err)
	}
	q.w.Header().Del("Content-Length")
	sendJSON(q.w, status, wire.ErrorOf(err))
}
