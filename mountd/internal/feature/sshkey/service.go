// Package sshkey keeps the public keys that may log in to each sandbox, and the
// daemon's own host key. They are in no commit, and a fork gets none.
package sshkey

import (
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"

	"harness/mountd/internal/core/sandbox"
)

// A Service has the keys of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	Home string
	keys sync.Map // sandbox.Handle → *Keys
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "ssh" }

// Removed implements sandbox.Extension.
func (v *Service) Removed(s sandbox.Handle) { v.keys.Delete(s) }

// Keys returns those that may log in to a sandbox.
func (v *Service) Keys(s sandbox.Handle) *Keys {
	keys, _ := v.keys.LoadOrStore(s, &Keys{Path: filepath.Join(s.Dir(), "ssh-keys")})
	return keys.(*Keys)
}

// HostKey returns the daemon's, and makes it if there is none.
func (v *Service) HostKey() (ssh.Signer, error) {
	return HostKey(filepath.Join(v.Home, "ssh-host-key"))
}
