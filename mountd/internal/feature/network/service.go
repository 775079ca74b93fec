// Package network joins each guest to the gateway of package egress, under its
// sandbox's policy, and leads ports of the host's loopback to it.
//
// The policy and the forwards are settings, so they are in no commit. A policy
// that cannot be read allows nothing.
package network

import (
	"context"
	"net"
	"path/filepath"
	"sync"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/secret"
)

// A Service has the networks of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	host    *sandbox.Host
	usual   egress.Policy // of sandboxes that have none of their own
	vault   *secret.Vault
	gateway *egress.Gateway

	mu        sync.Mutex
	endpoints map[sandbox.Handle]*endpoints
}

// endpoints are what one sandbox has while the daemon runs.
type endpoints struct {
	network *egress.Network

	mu        sync.Mutex // guards listeners, and orders changes of policy
	listeners map[uint16]net.Listener
}

// Open returns a service for a host that has not started yet.
func Open(host *sandbox.Host, usual egress.Policy, vault *secret.Vault) (*Service, error) {
	gateway, err := egress.Open(egress.Config{NamesFile: filepath.Join(host.Dir, "names"), Certificate: vault.Certificate})
	if err != nil {
		return nil, err
	}
	return &Service{host: host, usual: usual, vault: vault, gateway: gateway, endpoints: map[sandbox.Handle]*endpoints{}}, nil
}

// Close comes after the host's.
func (v *Service) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range v.endpoints {
		e.stopListening()
	}
	return v.gateway.Close()
}

func (v *Service) endpointsOf(s sandbox.Handle) *endpoints {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.endpoints[s] == nil {
		v.endpoints[s] = &endpoints{listeners: map[uint16]net.Listener{},
			network: v.gateway.Network(v.Policy(s), func() []egress.Secret { return v.secretsOf(s) })}
	}
	return v.endpoints[s]
}

func (v *Service) secretsOf(s sandbox.Handle) []egress.Secret {
	secrets := v.vault.Secrets(s.ID())
	if len(secrets) > 0 && s.Info().Settings.Bare {
		return nil
	}
	return secrets
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "network" }

// Started listens on the forwarded ports again.
func (v *Service) Started() {
	for _, s := range v.host.List() {
		v.listenAgain(s)
	}
}

// Restored implements sandbox.Extension.
func (v *Service) Restored(box sandbox.Handle) {
	if s := v.host.ByID(box.ID()); s != nil {
		v.listenAgain(s)
	}
}

func (v *Service) listenAgain(s *sandbox.Sandbox) {
	for _, forward := range s.Info().Settings.Forwards {
		if _, err := v.listen(s, forward); err != nil {
			v.host.Log.Warn("forwarding a port again failed", "sandbox", s.Name(), "error", err)
			s.Report(err)
		}
	}
}

// Connect implements sandbox.Extension.
func (v *Service) Connect(_ context.Context, s sandbox.Handle, client *guest.Client) {
	v.Enforce(s)
	network := v.endpointsOf(s).network
	go func() { _ = network.Serve(context.Background(), countedPackets{client.Packets(), s.Traffic()}) }() // it ends with the link
}

// Removed implements sandbox.Extension.
func (v *Service) Removed(s sandbox.Handle) {
	v.mu.Lock()
	e := v.endpoints[s]
	delete(v.endpoints, s)
	v.mu.Unlock()
	if e != nil {
		e.stopListening()
	}
}
