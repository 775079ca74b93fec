package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/login"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
)

// A caller is whoever made a request, and what the API knows of them besides.
type caller struct {
	ops.Caller
	session *login.Session
	account string          // whose rate the request counts toward; "" for nobody's
	life    context.Context // if not nil, ends when the credential does
}

// authenticate goes by the bearer token. With an error, it returns a caller
// that is good only for counting requests.
func (s *Server) authenticate(r *http.Request) (caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	problem := "a token is needed; send it as Authorization: Bearer TOKEN"
	if secret = strings.TrimSpace(secret); strings.EqualFold(scheme, "Bearer") && secret != "" {
		if t := s.Tokens.Find(secret); t != nil {
			return caller{Caller: ops.Holder(t.ID, t.Rights), account: "token " + t.ID, life: t.Life()}, nil
		}
		if session := s.gate.Find(secret); session != nil {
			return caller{Caller: ops.Holder(session.ID, token.Rights{}).Called("login:" + session.Address.String()), session: session, account: "session " + session.ID, life: session.Life()}, nil
		}
		problem = "the token is wrong, revoked or expired; make one with harness token create, or log in again"
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return caller{Caller: ops.Caller{}.Called("stranger:" + address), account: "address " + address}, errUnauthorized(problem)
}

func errUnauthorized(problem string) error {
	return statusError{http.StatusUnauthorized, fs.Errorf(syscall.EACCES, "%s", problem)}
}

// explain names the cause of a call that was cut short by the end of its credential.
func (c caller) explain(err error) error {
	if c.life != nil && c.life.Err() != nil && errors.Is(err, context.Canceled) {
		return errUnauthorized("the token was revoked or has expired; make one with harness token create, or log in again")
	}
	return err
}
