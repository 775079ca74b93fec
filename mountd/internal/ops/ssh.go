package ops

import (
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"harness/fs"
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
}

func (r Authorize) run(c *call) (wire.SSHKey, error) {
	key, err := c.features.SSH.Keys(c.sandbox).Add([]byte(r.PublicKey))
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
	Admits  func(ssh.PublicKey) bool
}

// DialSSH gives the sandbox's SSH server.
type DialSSH struct{ On }

func (DialSSH) run(c *call) (SSHServer, error) {
	hostKey, err := c.features.SSH.HostKey()
	return SSHServer{Sandbox: c.sandbox, Who: "ssh:" + c.who(c.caller), HostKey: hostKey, Admits: c.features.SSH.Keys(c.sandbox).Has}, err
}
