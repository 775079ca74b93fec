package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func createChallenge(q *request) (wire.Challenge, error) {
	c := q.gate.Challenge()
	return wire.Challenge{Nonce: c.Nonce, Message: c.Message, ExpiresAt: c.Expires.Unix()}, nil
}

func logIn(q *request, body wire.Login) (wire.Session, error) {
	session, secret, err := q.gate.Login(body.Nonce, body.Signature)
	if errors.Is(err, syscall.EACCES) {
		err = statusError{http.StatusUnauthorized, err}
	}
	if err != nil {
		return wire.Session{}, err
	}
	q.Host.Log.Info("operator logged in", "address", session.Address.String())
	q.w.Header().Set("Cache-Control", "no-store")
	return wire.Session{Token: secret, Address: session.Address.String(), ExpiresAt: session.Expires.Unix()}, nil
}

func logOut(q *request) (wire.Done, error) {
	if q.caller.session == nil {
		return wire.Done{}, fs.Errorf(syscall.EINVAL, "this call has no login session to end; an API token is revoked with DELETE /tokens/{id}")
	}
	q.caller.session.End()
	return wire.Done{OK: true}, nil
}

func describeToOperator(s *sandbox.Sandbox) wire.OperatorSandbox {
	info := s.Info()
	return wire.OperatorSandbox{ID: s.ID(), Name: s.Name(), State: string(info.State), Image: info.Shape.Image,
		CPUCores: info.Shape.CPUs, MemoryMB: info.Shape.Memory >> 20, DiskGB: (info.Shape.Disk + 1<<30 - 1) >> 30,
		CreatedAt: info.Created.Unix(), LastActivityAt: info.LastUsed.Unix()}
}

func listForOperator(q *request) (wire.OperatorSandboxes, error) {
	return wire.OperatorSandboxes{Sandboxes: describeAll(q.visible(), describeToOperator)}, nil
}

func listProvisions(q *request) (wire.Provisions, error) {
	noWait, cancel := context.WithCancel(q.context())
	cancel()
	unmade := slices.DeleteFunc(q.visible(), func(s *sandbox.Sandbox) bool { return s.AwaitCreation(noWait) == nil })
	return wire.Provisions{Provisions: describeAll(unmade, describeToOperator)}, nil
}

func stopSandbox(q *request) (wire.Transition, error) { return q.transition(q.sandbox.Stop) }

// resumeSandbox undoes a stop as well as a pause.
func resumeSandbox(q *request) (wire.Transition, error) { return q.transition(q.sandbox.Start) }

func (q *request) transition(command func(context.Context) error) (wire.Transition, error) {
	err := command(q.context())
	return wire.Transition{Success: true, SandboxID: q.sandbox.ID(), State: string(q.sandbox.Info().State)}, err
}
