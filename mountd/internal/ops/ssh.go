package ops

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/sshkey"
	"harness/mountd/wire"
)

func sshRows() []Operation {
	return []Operation{
		row(SSHKeys{}, Managing),
		row(Authorize{}, Managing),
		row(Unauthorize{}, Managing),
		row(DialSSH{}, Managing),
	}
}

func describeSSHKey(key sshkey.Key) wire.SSHKey { return wire.SSHKey(key) }

// SSHKeys lists the public keys that may log in.
type SSHKeys struct{ On }

func (SSHKeys) run(c *call) ([]wire.SSHKey, error) {
	keys, err := c.features.SSH.Keys(c.sandbox).List()
	return describeAll(keys, describeSSHKey), err
}

// Authorize lets a public key log in.
type Authorize struct {
	On
	wire.SSHLogin
	OrDefault bool `json:"or_default,omitempty"` // a user that the guest lacks means the sandbox's
}

func (r Authorize) run(c *call) (wire.SSHKey, error) {
	var user guest.User
	if name := strings.TrimSpace(r.Username); name != "" {
		var err error
		if user, err = c.sandbox.User(c.ctx, name); r.OrDefault && (errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOSYS)) {
			user, err = c.sandbox.User(c.ctx, "")
		}
		if err != nil {
			return wire.SSHKey{}, Blame("username", err)
		}
		user.Name = cmp.Or(user.Name, name)
	}
	key, err := c.features.SSH.Keys(c.sandbox).AddFor(user.Name, []byte(r.PublicKey))
	return describeSSHKey(key), err
}

// Unauthorize takes a key's line or its fingerprint, and keeps it from logging in again.
type Unauthorize struct {
	On
	wire.SSHLogin
}

func (r Unauthorize) run(c *call) (wire.Done, error) {
	registered := c.features.SSH.Keys(c.sandbox)
	keys, err := registered.List()
	if err != nil {
		return done(err)
	}
	for word := range strings.FieldsSeq(r.PublicKey) {
		for _, key := range keys {
			if word == key.Fingerprint || word == strings.Fields(key.Line)[1] {
				return done(registered.Remove(key.Fingerprint))
			}
		}
	}
	return done(fs.Errorf(syscall.ENOENT, "that SSH key is not registered; give its line or its fingerprint"))
}

// An SSHServer is what serves one sandbox's SSH connections.
type SSHServer struct {
	Sandbox *sandbox.Sandbox
	Who     string // its client, in the audit trail
	HostKey ssh.Signer
	Admits  func(ctx context.Context, login string, key ssh.PublicKey) bool
}

// DialSSH gives the sandbox's SSH server.
type DialSSH struct{ On }

func (DialSSH) run(c *call) (SSHServer, error) {
	s, keys := c.sandbox, c.features.SSH.Keys(c.sandbox)
	admits := func(ctx context.Context, login string, public ssh.PublicKey) bool {
		key, found := keys.Find(public)
		if !found || key.User == "" || guest.IsRoot(key.User) { // root can become anyone
			return found
		}
		if strings.TrimPrefix(login, wire.ExactLogin) != key.User {
			return false
		}
		_, err := s.User(ctx, key.User) // or the login would be the sandbox's user's
		return err == nil
	}
	hostKey, err := c.features.SSH.HostKey()
	return SSHServer{Sandbox: c.sandbox, Who: "ssh:" + c.who(c.caller), HostKey: hostKey, Admits: admits}, err
}
