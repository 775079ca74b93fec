package api

import (
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

const (
	maxTokenName      = 200
	maxTokenSandboxes = 1000
)

func describeToken(t *token.Token) wire.Token {
	return wire.Token{ID: t.ID, Name: t.Name, ReadOnly: t.ReadOnly, Sandboxes: t.Sandboxes, CreatedAt: t.Created}
}

func listTokens(q *request) ([]wire.Token, error) {
	return describeAll(q.Tokens.List(), describeToken), nil
}

func createToken(q *request, body wire.NewToken) (wire.Token, error) {
	if len(body.Name) > maxTokenName || strings.ContainsFunc(body.Name, unicode.IsControl) {
		return wire.Token{}, fs.Errorf(syscall.EINVAL, "name must be one line of up to %d bytes", maxTokenName)
	}
	// An empty list must not turn into a token for everything.
	if body.Sandboxes != nil && (len(body.Sandboxes) == 0 || len(body.Sandboxes) > maxTokenSandboxes) {
		return wire.Token{}, fs.Errorf(syscall.EINVAL, "sandboxes must have 1 to %d names; leave it out to allow all", maxTokenSandboxes)
	}
	rights := token.Rights{ReadOnly: body.ReadOnly}
	for _, name := range body.Sandboxes {
		if err := sandbox.CheckName(name); err != nil {
			return wire.Token{}, blame("sandboxes", err)
		}
		if s, err := q.Host.Find(name); err == nil {
			name = s.Name()
		}
		rights.Sandboxes = append(rights.Sandboxes, name)
	}
	t, secret, err := q.Tokens.Create(body.Name, rights)
	if err != nil {
		return wire.Token{}, err
	}
	q.Host.Log.Info("token created", "id", t.ID)
	described := describeToken(t)
	described.Secret = secret
	q.w.Header().Set("Cache-Control", "no-store")
	return described, nil
}

func revokeToken(q *request) (wire.Done, error) {
	id := q.r.PathValue("id")
	err := q.Tokens.Revoke(id)
	if err == nil {
		q.Host.Log.Info("token revoked", "id", id)
	}
	return wire.Done{OK: true}, err
}
