package secret

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"

	"harness/mountd/internal/core/sandbox"
)

// A Service gives sandboxes the secrets of a vault. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	Vault *Vault
	log   *slog.Logger
	trust func() []byte // the certificates that a guest with secrets gets, if it has no roots

	guests sync.Map // of a sandbox.Handle, its *guest.Client
}

// OpenService opens the vault in a host's home.
func OpenService(host *sandbox.Host) (*Service, error) {
	vault, err := Open(filepath.Join(host.Dir, "secrets"))
	if err != nil {
		return nil, err
	}
	return &Service{Vault: vault, log: host.Log, trust: sync.OnceValue(func() []byte { return trustBundle(vault.CA()) })}, nil
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "secrets" }

// Inherit implements sandbox.Extension.
func (v *Service) Inherit(fork, source sandbox.Handle) error {
	return v.Vault.Copy(source.ID(), fork.ID())
}

// Forget implements sandbox.Extension.
func (v *Service) Forget(id string) error { return v.Vault.Forget(id) }

// Secrets are those of one sandbox, or those that all have.
type Secrets struct {
	service *Service
	vault   *Vault
	sandbox *sandbox.Sandbox
}

// Of returns a sandbox's or, for nil, those that all have.
func (v *Service) Of(s *sandbox.Sandbox) Secrets { return Secrets{v, v.Vault, s} }

func (s Secrets) owner() string {
	if s.sandbox == nil {
		return All
	}
	return s.sandbox.ID()
}

// Set makes or changes one. Nil hosts or a nil value stay as they are.
func (s Secrets) Set(ctx context.Context, name string, hosts []string, value []byte) error {
	defer s.service.refresh(ctx, s.owner())
	set := func() error { return s.vault.Set(s.owner(), name, hosts, value) }
	if s.sandbox == nil {
		return set()
	}
	// Under its command lock, so that no secret outlasts its sandbox.
	return s.sandbox.Configure(ctx, func(*sandbox.Settings) error { return set() })
}

// Remove removes one.
func (s Secrets) Remove(ctx context.Context, name string) error {
	defer s.service.refresh(ctx, s.owner())
	return s.vault.Remove(s.owner(), name)
}

// List describes them by name, with those that all have.
func (s Secrets) List() []Info { return s.vault.List(s.owner()) }
