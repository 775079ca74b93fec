package api

import (
	"net/http"
	"reflect"
	"strings"
	"syscall"

	"harness/fs"
)

// A route is a line of the table, from which both the mux and the OpenAPI
// document are made.
type route struct {
	pattern string
	access  access
	summary string
	endpoint
}

// An endpoint is a handler, and what it takes and gives.
type endpoint struct {
	serve    func(*request) error
	status   int
	query    []parameter
	anyQuery bool         // the query is not ours, and stays as it came
	in, out  reflect.Type // of JSON bodies
	upload   string       // the media type of a body that is streamed
	download string
}

type parameter struct {
	name, about string
	isRef       bool // so the caller's right to it is checked
}

const (
	plainText = "text/plain"
	anyBytes  = "application/octet-stream"
	tarFile   = "application/x-tar"
)

func (t route) onSandbox() bool {
	return strings.Contains(t.pattern, "/sandboxes/{id}") || strings.Contains(t.pattern, "/workspaces/{id}") || strings.Contains(t.pattern, "/api/sandbox/")
}

// gives makes an endpoint that answers with JSON.
func gives[Out any](serve func(*request) (Out, error)) endpoint {
	return givesWith(http.StatusOK, serve)
}

func givesWith[Out any](status int, serve func(*request) (Out, error)) endpoint {
	return endpoint{status: status, out: reflect.TypeFor[Out](), serve: func(q *request) error {
		out, err := serve(q)
		if err == nil {
			sendJSON(q.w, status, out)
		}
		return err
	}}
}

// takes makes an endpoint that reads JSON too.
func takes[In, Out any](status int, serve func(*request, In) (Out, error)) endpoint {
	return givesWith(status, func(q *request) (out Out, err error) {
		text, err := q.readBody()
		if err != nil {
			return out, err
		}
		in, err := decodeBody[In](text)
		if err != nil {
			return out, err
		}
		return serve(q, in)
	}).reading(reflect.TypeFor[In]())
}

// streams makes an endpoint that writes its own answer, of that media type.
func streams(mediaType string, serve func(*request) error) endpoint {
	return endpoint{status: http.StatusOK, download: mediaType, serve: serve}
}

// writes makes an endpoint that writes its own JSON.
func writes[Out any](serve func(*request) error) endpoint {
	return endpoint{status: http.StatusOK, out: reflect.TypeFor[Out](), serve: serve}
}

// upgrades makes an endpoint that turns into a WebSocket.
func upgrades(serve func(*request) error) endpoint {
	return endpoint{status: http.StatusSwitchingProtocols, serve: func(q *request) error {
		if !strings.EqualFold(q.r.Header.Get("Upgrade"), "websocket") {
			q.w.Header().Set("Upgrade", "websocket")
			return statusError{http.StatusUpgradeRequired, fs.Errorf(syscall.EINVAL, "this route is a WebSocket; connect with a client for those")}
		}
		return q.asSocket(serve)
	}}
}

func (e endpoint) reading(in reflect.Type) endpoint {
	e.in = in
	return e
}

func (e endpoint) receiving(mediaType string) endpoint {
	e.upload = mediaType
	return e
}

func (e endpoint) with(query ...parameter) endpoint {
	e.query = query
	return e
}
