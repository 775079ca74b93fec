package ops

import (
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

func tokenRows() []Operation {
	return []Operation{
		row(Tokens{}, Administering),
		row(CreateToken{}, Administering),
		row(RevokeToken{}, Administering),
	}
}

const (
	maxTokenName      = 200
	maxTokenSandboxes = 1000
)

func describeToken(t *token.Token) wire.Token {
	return wire.Token{ID: t.ID, Name: t.Name, ReadOnly: t.ReadOnly, Sandboxes: t.Sandboxes, E2B: t.E2B, CreatedAt: t.Created}
}

// Tokens lists them, oldest first.
type Tokens struct{ Global }

func (Tokens) run(c *call) ([]wire.Token, error) {
	return describeAll(c.tokens.List(), describeToken), nil
}

// CreateToken makes a token. Only its result holds the secret.
type CreateToken struct {
	Global
	wire.NewToken
}

func (r CreateToken) run(c *call) (wire.Token, error) {
	if len(r.Name) > maxTokenName || strings.ContainsFunc(r.Name, unicode.IsControl) {
		return wire.Token{}, fs.Errorf(syscall.EINVAL, "name must be one line of up to %d bytes", maxTokenName)
	}
	// An empty list must not turn into a token for everything.
	if r.Sandboxes != nil && (len(r.Sandboxes) == 0 || len(r.Sandboxes) > maxTokenSandboxes) {
		return wire.Token{}, fs.Errorf(syscall.EINVAL, "sandboxes must have 1 to %d names; leave it out to allow all", maxTokenSandboxes)
	}
	rights := token.Rights{ReadOnly: r.ReadOnly}
	for _, name := range r.Sandboxes {
		if err := sandbox.CheckName(name); err != nil {
			return wire.Token{}, Blame("sandboxes", err)
		}
		if s, err := c.host.Find(name); err == nil {
			name = s.Name()
		}
		rights.Sandboxes = append(rights.Sandboxes, name)
	}
	create := c.tokens.Create
	if r.E2B {
		create = c.tokens.CreateE2B
	}
	t, secret, err := create(r.Name, rights)
	if err != nil {
		return wire.Token{}, err
	}
	c.host.Log.Info("token created", "id", t.ID)
	described := describeToken(t)
	described.Secret = secret
	if r.E2B && !c.servesE2B {
		described.Note = `the daemon does not serve E2B's API; put listen_e2b = "127.0.0.1:7071" in config.toml, and run harness shutdown so that it starts anew`
	}
	return described, nil
}

// RevokeToken ends a token, and its open calls.
type RevokeToken struct {
	Global
	ID string `json:"id"`
}

func (r RevokeToken) run(c *call) (wire.Done, error) {
	err := c.tokens.Revoke(r.ID)
	if err == nil {
		c.host.Log.Info("token revoked", "id", r.ID)
	}
	return done(err)
}
