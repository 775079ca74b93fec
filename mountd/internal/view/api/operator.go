package api

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"syscall"
	"time"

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
		{"GET /api/provisions", "List the sandboxes that are being made", handles(ops.Sandboxes{}, listProvisions).giving(reflect.TypeFor[wire.Provisions]())},
		{"GET /api/sandboxes", "List the sandboxes", asksAndShows(ops.Sandboxes{}, func(all []wire.Sandbox) wire.OperatorSandboxes {
			return wire.OperatorSandboxes{Sandboxes: describeToOperator(all)}
		})},
	}
	task := handles(ops.Prompt{}, acceptTask).reading(reflect.TypeFor[wire.Task]()).giving(reflect.TypeFor[wire.Accepted]()).answering(http.StatusAccepted)
	for _, prefix := range operatorPrefixes() {
		all = append(all,
			route{"POST " + prefix + "/exec", "Run a command to its end", asks(ops.Exec{})},
			route{"POST " + prefix + "/stop", "Shut the guest down, and keep its disk", asksAndShows(ops.Stop{}, describeTransition)},
			route{"POST " + prefix + "/resume", "Run a stopped or paused sandbox", asksAndShows(ops.Start{}, describeTransition)},
			route{"POST " + prefix + "/snapshot", "Commit, and push to a configured remote", asks(ops.CommitAndPush{})},
			route{"POST " + prefix + "/prompt", "Start an agent's turn", task},
			route{"POST " + prefix + "/task", "Start an agent's turn", task})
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

func logOut(q *request) (wire.Done, error) {
	if q.caller.session == nil {
		return wire.Done{}, fs.Errorf(syscall.EINVAL, "this call has no login session to end; an API token is revoked with DELETE /tokens/{id}")
	}
	q.caller.session.End()
	return wire.Done{OK: true}, nil
}

func describeToOperator(all []wire.Sandbox) []wire.OperatorSandbox {
	described := make([]wire.OperatorSandbox, len(all))
	for i, s := range all {
		described[i] = wire.OperatorSandbox{ID: s.ID, Name: s.Name, State: s.State, Image: s.Image,
			CPUCores: s.CPUs, MemoryMB: s.Memory >> 20, DiskGB: (s.Disk + 1<<30 - 1) >> 30,
			CreatedAt: s.CreatedAt.Unix(), LastActivityAt: s.LastUsedAt.Unix()}
	}
	return described
}

func describeTransition(s wire.Sandbox) wire.Transition {
	return wire.Transition{Success: true, SandboxID: s.ID, State: s.State}
}

func listProvisions(q *request) error {
	unmade, err := ask(q, ops.Sandboxes{Unmade: true})
	if err != nil {
		return err
	}
	return q.send(wire.Provisions{Provisions: describeToOperator(unmade)})
}

func acceptTask(q *request) error {
	var task wire.Task
	if err := q.readJSON(&task); err != nil {
		return err
	}
	turn, err := ask(q, ops.Prompt{On: q.on(), Prompt: wire.Prompt{Prompt: cmp.Or(task.Message, task.Prompt), Harness: task.Harness,
		ConversationID: task.SessionID, Model: task.Model, MaxTurns: task.MaxTurns, TimeoutMS: task.TimeoutMS}})
	if err != nil {
		return err
	}
	return q.send(wire.Accepted{Accepted: true, RunID: turn.ID, SessionID: turn.Session, Status: "running", AcceptedAt: time.Now().Unix()})
}
