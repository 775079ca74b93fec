package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// A request is one call, and all that is known about it.
type request struct {
	*Server
	w       *reply
	r       *http.Request
	route   route
	caller  caller
	unknown error            // why there is no caller
	sandbox *sandbox.Sandbox // that the route is about
}

type requestKey struct{}

func (q *request) context() context.Context { return q.r.Context() }

func (q *request) do() ops.Doer { return q.Ops.As(q.caller.Caller) }

// on names the route's sandbox, or none.
func (q *request) on() ops.On {
	if q.sandbox == nil {
		return ops.On{}
	}
	return ops.At(q.sandbox)
}

// ask runs an operation for the request's caller.
func ask[Out any](q *request, operation ops.Typed[Out]) (Out, error) {
	return ops.Ask(q.context(), q.do(), operation)
}

// dispatch lets the mux see only what it has a route for, since its own
// refusals and redirects are neither JSON nor behind a token.
func (s *Server) dispatch(w http.ResponseWriter, r *http.Request, identify func(*http.Request) (caller, error)) {
	began := time.Now()
	q := &request{Server: s, w: &reply{ResponseWriter: w}}
	q.caller, q.unknown = identify(r)
	if q.unknown != nil {
		// A stranger may not hold a connection with a body that never ends.
		_ = http.NewResponseController(w).SetReadDeadline(began.Add(requestPatience))
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), requestKey{}, q))
	defer cancel()
	if q.caller.life != nil {
		defer context.AfterFunc(q.caller.life, cancel)()
	}
	q.r = r.WithContext(ctx)
	q.r.Header.Del(wire.SandboxHeader)
	if q.caller.IsGuest() {
		q.r.Header.Set(wire.SandboxHeader, q.caller.ID)
		w.Header().Set(wire.SandboxHeader, q.caller.ID)
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// A client that joins files/ to an absolute path sends two slashes.
	q.r.URL.Path = strings.Replace(q.r.URL.Path, "/files//", "/files/", 1)
	if s.routed(q.r) {
		s.mux.ServeHTTP(q.w, q.r)
	} else {
		q.refuse(q.noRoute())
	}
	s.Metrics.observeRequest(q.r.Pattern, q.w.status, time.Since(began))
}

func (s *Server) routed(r *http.Request) bool {
	handler, _ := s.mux.Handler(r)
	_, ok := handler.(route)
	return ok
}

func (q *request) noRoute() error {
	if err := q.admit(false); err != nil {
		return err
	}
	allowed := slices.DeleteFunc([]string{"GET", "POST", "PUT", "DELETE"}, func(method string) bool {
		other := *q.r
		other.Method = method
		return !q.routed(&other)
	})
	if len(allowed) == 0 {
		return fs.Errorf(syscall.ENOENT, "there is no route %.200q; /openapi.json lists them, and a path has no empty, . or .. part", q.r.URL.Path)
	}
	q.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return statusError{http.StatusMethodNotAllowed,
		fs.Errorf(syscall.ENOTSUP, "this route takes %s, not %.20s", strings.Join(allowed, " and "), q.r.Method)}
}

func (t route) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	q := r.Context().Value(requestKey{}).(*request)
	q.route = t
	err := q.prepare()
	if err == nil {
		err = t.serve(q)
	}
	if err != nil {
		q.refuse(err)
	}
}

// prepare checks all that does not depend on the route's handler. A caller who lacks the right is refused before any body is read.
func (q *request) prepare() error {
	if err := q.Ops.CheckGuest(q.caller.Caller, q.route.operation); err != nil || q.route.audience == probes {
		return q.refused(err)
	}
	if err := q.admit(q.route.audience == strangers); err != nil {
		return err
	}
	if q.route.audience == callers {
		if err := q.caller.Check(q.access(q.route)); err != nil {
			return q.refused(err)
		}
	}
	if err := q.limitBody(); err != nil {
		return err
	}
	if q.route.onSandbox() {
		if err := q.findSandbox(); err != nil {
			return err
		}
	}
	if err := q.refuseUnasked(); err != nil || q.sandbox == nil {
		return err
	}
	// A guest may be calling from the very script that the backlog is running.
	if q.caller.IsGuest() {
		return nil
	}
	return q.sandbox.Backlog.Wait(q.context())
}

func (s *Server) access(t route) ops.Access {
	if t.operation == nil {
		return t.access
	}
	return s.Ops.Access(t.operation)
}

// findSandbox finds {id} or, on a route that has none, the only sandbox.
func (q *request) findSandbox() (err error) {
	on := ops.On{Sandbox: q.r.PathValue("id")}
	if on.Sandbox == "" {
		switch all, err := ask(q, ops.Sandboxes{}); {
		case err != nil:
			return err
		case len(all) == 0:
			return fs.Errorf(syscall.ENOENT, "there is no sandbox; create one")
		case len(all) > 1:
			return fs.Errorf(syscall.EBUSY, "there are %d sandboxes; name one, with /api/sandboxes/{id}", len(all))
		default:
			on.Sandbox = all[0].ID
		}
	}
	kind := q.route.operation
	if kind == nil {
		kind = ops.Sandbox{}
	}
	q.sandbox, err = q.Ops.Admit(q.caller.Caller, kind, on)
	return q.refused(err)
}

// admit refuses strangers, unless they are welcome, and whoever calls too often.
func (q *request) admit(welcome bool) error {
	if q.unknown != nil && !welcome {
		return q.refused(q.unknown)
	}
	if wait, err := q.Rates.Take(q.caller.account); err != nil {
		q.retryAfter(wait)
		return statusError{http.StatusTooManyRequests, err}
	}
	return nil
}
