package api

import (
	"errors"
	"net/http"
	"reflect"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// operatorPrefixes are how operator clients name a sandbox. The second is the only one that the caller sees.
func operatorPrefixes() []string { return []string{"/api/sandboxes/{id}", "/api/sandbox"} }

// sandboxPrefixes are for the routes that both kinds of client have.
func sandboxPrefixes() []string { return append([]string{"/sandboxes/{id}"}, operatorPrefixes()...) }

func operatorRoutes() []route {
	all := []route{
		{"POST /api/auth/challenge", "Get a message to sign", ownJSON(ops.Reading, createChallenge).openTo(strangers)},
		{"POST /api/auth/session", "Log in with a signed challenge",
			ownJSON(ops.Reading, logIn).reading(reflect.TypeFor[wire.Login]()).openTo(strangers).uncached()},
		{"DELETE /api/auth/session", "Log out", ownJSON(ops.Reading, logOut)},
		{"GET /api/capabilities", "List what works on this host", asks(ops.Capabilities{})},
		{"GET /api/provisions", "List the sandboxes that are being made", handles(ops.Sandboxes{}, listProvisions).giving(reflect.TypeFor[provisions]())},
		{"GET /api/sandboxes", "List the sandboxes", asksThen(ops.Sandboxes{}, listForOperator).giving(reflect.TypeFor[operatorSandboxes]())},
	}
	for _, prefix := range operatorPrefixes() {
		all = slices.Concat(all, operatorWorkRoutes(prefix), operatorAccessRoutes(prefix), operatorSecretRoutes(prefix), []route{
			{"POST " + prefix + "/stop", "Shut the guest down, and keep its disk", asksAndShows(ops.Stop{}, describeTransition)},
			{"POST " + prefix + "/resume", "Run a stopped or paused sandbox", asksAndShows(ops.Start{}, describeTransition)},
		})
	}
	return all
}

func createChallenge(q *request) (wire.Challenge, error) {
	c := q.gate.Challenge()
	return wire.Challenge{Nonce: c.Nonce, Message: c.Message, ExpiresAt: c.Expires.Unix()}, nil
}

func logIn(q *request) (wire.Session, error) {
	var body wire.Login
	if err := q.readJSON(&body); err != nil {
		return wire.Session{}, err
	}
	session, secret, err := q.gate.Login(body.Nonce, body.Signature)
	if errors.Is(err, syscall.EACCES) {
		q.Ops.Record(q.caller.Caller, "log-in", err)
		err = statusError{http.StatusUnauthorized, err}
	}
	if err != nil {
		return wire.Session{}, err
	}
	q.Ops.Record(q.caller.Called("login:"+session.Address.String()), "log-in", nil)
	q.Host.Log.Info("operator logged in", "address", session.Address.String())
	return wire.Session{Token: secret, Address: session.Address.String(), ExpiresAt: session.Expires.Unix()}, nil
}

type loggedOut struct {
	wire.Done
	Revoked bool `json:"revoked"`
}

func logOut(q *request) (loggedOut, error) {
	if q.caller.session == nil {
		return loggedOut{}, fs.Errorf(syscall.EINVAL, "this call has no login session to end; an API token is revoked with DELETE /tokens/{id}")
	}
	q.caller.session.End()
	return loggedOut{wire.Done{OK: true}, true}, nil
}

func describeTransition(s wire.Sandbox) wire.Transition {
	return wire.Transition{Success: true, SandboxID: s.ID, State: s.State}
}
