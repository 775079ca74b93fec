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
	"harness/mountd/wire"
)

// A request is one call, and all that is known about it.
type request struct {
	*Server
	w       *reply
	r       *http.Request
	caller  caller
	unknown error            // why there is no caller
	sandbox *sandbox.Sandbox // that the route is about
}

type requestKey struct{}

func (q *request) context() context.Context { return q.r.Context() }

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
	if guest := q.caller.guest; guest != nil {
		q.r.Header.Set(wire.SandboxHeader, guest.ID())
		w.Header().Set(wire.SandboxHeader, guest.ID())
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
	err := q.prepare(t)
	if err == nil {
		err = t.serve(q)
	}
	if err != nil {
		q.refuse(err)
	}
}

// prepare checks all that does not depend on the body.
func (q *request) prepare(t route) (err error) {
	if t.access == probing {
		return nil
	}
	if err := q.admit(t.access == loggingIn); err != nil {
		return err
	}
	if err := q.caller.check(t.access); err != nil {
		return err
	}
	if err := q.limitBody(t); err != nil {
		return err
	}
	if !t.onSandbox() {
		return nil
	}
	if q.sandbox, err = q.findSubject(); err != nil {
		return err
	}
	// A guest may be calling from the very script that the backlog is running.
	if q.caller.guest == nil {
		if err := q.sandbox.Backlog.Wait(q.context()); err != nil {
			return err
		}
	}
	if t.anyQuery {
		return nil
	}
	return q.checkQuery(t.query)
}

// admit refuses strangers, unless they are welcome, and whoever calls too often.
func (q *request) admit(strangers bool) error {
	if q.unknown != nil && !strangers {
		return q.unknown
	}
	if wait := q.rates.take(q.caller.account); wait > 0 {
		q.retryAfter(wait)
		return statusError{http.StatusTooManyRequests, fs.Errorf(syscall.EAGAIN,
			"the request rate is over the limit of %d a second; slow down, or raise limits.rate in config.toml", q.Limits.Rate)}
	}
	return nil
}

// checkQuery leaves in the query only what the route declares, with its refs checked.
func (q *request) checkQuery(declared []parameter) error {
	given := q.r.URL.Query()
	for name, values := range given {
		at := slices.IndexFunc(declared, func(p parameter) bool { return p.name == name })
		if at < 0 {
			given.Del(name)
		} else if declared[at].isRef {
			ref, err := q.checkRef(values[0])
			if err != nil {
				return blame(name, err)
			}
			given.Set(name, ref)
		}
	}
	q.r.URL.RawQuery = given.Encode()
	return nil
}
