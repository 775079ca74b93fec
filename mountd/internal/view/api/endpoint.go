package api

import (
	"net/http"
	"reflect"
	"strings"

	"harness/mountd/internal/ops"
)

// A route is a line of the table, from which both the mux and the OpenAPI
// document are made.
type route struct {
	pattern string
	summary string
	endpoint
}

// An endpoint is a handler, who may call it, and what it takes and gives.
type endpoint struct {
	serve     func(*request) error
	operation ops.Request // the kind that it asks for, whose row says who may
	access    ops.Access  // for one that is the API's own, and has no operation
	audience  audience

	status   int
	query    []parameter
	in, out  reflect.Type // of JSON bodies
	upload   string       // the media type of a body that is streamed
	download string
	rawBody  bool // the handler reads a body of no fixed form
}

// An audience says whether a route needs a token.
type audience int

const (
	callers   audience = iota // it does
	strangers                 // anyone may call it, at a limited rate
	probes                    // anyone may call it
)

type parameter struct{ name, about string }

const (
	plainText = "text/plain"
	anyBytes  = "application/octet-stream"
	tarFile   = "application/x-tar"
)

func (t route) onSandbox() bool {
	return strings.Contains(t.pattern, "/sandboxes/{id}") || strings.Contains(t.pattern, "/workspaces/{id}") || strings.Contains(t.pattern, "/api/sandbox/")
}

// asks makes the usual endpoint. It fills in a request like the one given, as
// bind does, and answers with the result as JSON.
func asks[Out any](like ops.Typed[Out]) endpoint {
	return asksAndShows(like, func(out Out) Out { return out })
}

// asksAndShows is asks for a route that gives the result in another form.
func asksAndShows[Out, Shown any](like ops.Typed[Out], show func(Out) Shown) endpoint {
	return asksThen(like, func(q *request, out Out) error { return q.send(show(out)) }).giving(reflect.TypeFor[Shown]())
}

// asksThen is asks for a route that writes its own answer.
func asksThen[Out any](like ops.Typed[Out], answer func(*request, Out) error) endpoint {
	return handles(like, func(q *request) error {
		operation, err := bind(q, like)
		if err != nil {
			return err
		}
		out, err := ask(q, operation)
		if err != nil {
			return err
		}
		return answer(q, out)
	}).reading(bodyType(reflect.TypeOf(like)))
}

// handles makes an endpoint whose handler asks for an operation of that kind itself.
func handles(kind ops.Request, serve func(*request) error) endpoint {
	return endpoint{status: http.StatusOK, operation: kind, serve: serve}
}

// own makes an endpoint that is about the API itself, or asks for operations of many kinds.
func own(access ops.Access, serve func(*request) error) endpoint {
	return endpoint{status: http.StatusOK, access: access, serve: serve}
}

// ownJSON is own for a handler that answers with JSON.
func ownJSON[Out any](access ops.Access, serve func(*request) (Out, error)) endpoint {
	return own(access, func(q *request) error {
		out, err := serve(q)
		if err != nil {
			return err
		}
		return q.send(out)
	}).giving(reflect.TypeFor[Out]())
}

func (e endpoint) openTo(audience audience) endpoint {
	e.audience = audience
	return e
}

func (e endpoint) answering(status int) endpoint {
	e.status = status
	return e
}

func (e endpoint) creating() endpoint { return e.answering(http.StatusCreated) }

func (e endpoint) upgrading() endpoint { return e.answering(http.StatusSwitchingProtocols) }

func (e endpoint) reading(in reflect.Type) endpoint {
	e.in = in
	return e
}

func (e endpoint) readingRaw() endpoint {
	e.rawBody = true
	return e
}

func (e endpoint) giving(out reflect.Type) endpoint {
	e.out = out
	return e
}

func (e endpoint) receiving(mediaType string) endpoint {
	e.upload = mediaType
	return e
}

func (e endpoint) sending(mediaType string) endpoint {
	e.download = mediaType
	return e
}

// with declares the query's parameters. Others are refused.
func (e endpoint) with(query ...parameter) endpoint {
	e.query = query
	return e
}

func (e endpoint) around(wrap func(q *request, serve func() error) error) endpoint {
	serve := e.serve
	e.serve = func(q *request) error { return wrap(q, func() error { return serve(q) }) }
	return e
}

// uncached is for an answer that holds a credential, or that changes unannounced.
func (e endpoint) uncached() endpoint {
	return e.around(func(q *request, serve func() error) error {
		q.w.Header().Set("Cache-Control", "no-store")
		return serve()
	})
}

func (e endpoint) inBulk() endpoint { return e.around((*request).inBulk) }
