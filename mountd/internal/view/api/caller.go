package api

import (
	"context"
	"net"
	"net/http"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/login"
	"harness/mountd/internal/token"
)

// A caller is whoever made a request. The zero value is the daemon's own user.
type caller struct {
	rights  token.Rights
	guest   *sandbox.Sandbox
	session *login.Session
	account string          // whose rate the request counts toward; "" for nobody's
	life    context.Context // if not nil, ends when the credential does
}

func (c caller) unlimited() bool { return c.guest == nil && c.rights.Unlimited() }

// seesAll reports whether no sandbox is hidden from the caller.
func (c caller) seesAll() bool { return c.guest == nil && len(c.rights.Sandboxes) == 0 }

// authenticate goes by the bearer token. With an error, it returns a caller
// that is good only for counting requests.
func (s *Server) authenticate(r *http.Request) (caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	problem := "a token is needed; send it as Authorization: Bearer TOKEN"
	if secret = strings.TrimSpace(secret); strings.EqualFold(scheme, "Bearer") && secret != "" {
		if t := s.Tokens.Find(secret); t != nil {
			return caller{rights: t.Rights, account: "token " + t.ID, life: t.Life()}, nil
		}
		if session := s.gate.Find(secret); session != nil {
			return caller{session: session, account: "session " + session.ID, life: session.Life()}, nil
		}
		problem = "the token is wrong, revoked or expired; make one with harness token create, or log in again"
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return caller{account: "address " + address}, statusError{http.StatusUnauthorized, fs.Errorf(syscall.EACCES, "%s", problem)}
}

// An access says who may use a route.
type access int

const (
	administering access = iota // unlimited callers
	managing                    // all but guests and those who may only read
	writing                     // all but those who may only read
	monitoring                  // those from whom no sandbox is hidden
	reading                     // every caller
	loggingIn                   // anyone, at a limited rate
	probing                     // anyone
)

func (c caller) check(needed access) error {
	switch {
	case c.unlimited() || needed >= reading || needed == monitoring && c.seesAll():
		return nil
	case c.guest != nil && needed != writing:
		return errNotForGuests("use this route")
	case c.rights.ReadOnly && needed != monitoring:
		return fs.Errorf(syscall.EPERM, "this token is limited to reading; use one that may write")
	case needed == administering:
		return fs.Errorf(syscall.EPERM, "this token is limited to the sandboxes named %s, and this route needs an unlimited one",
			strings.Join(c.rights.Sandboxes, ", "))
	case needed == monitoring:
		return c.errOutOfScope()
	}
	return nil
}

func errNotForGuests(what string) error {
	return fs.Errorf(syscall.EPERM, "a guest may not %s; it may act on itself and on the forks it made", what)
}

func (c caller) errOutOfScope() error {
	return fs.Errorf(syscall.EPERM, "this token is limited to the sandboxes named %s; use one of those, or another token",
		strings.Join(c.rights.Sandboxes, ", "))
}
