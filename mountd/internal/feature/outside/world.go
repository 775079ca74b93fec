// Package outside ties sandboxes to what lies beyond their machines: the
// network, secrets, ports, SSH, the host's folders and images, and git remotes.
//
// It is an extension of the core, and the views call it for those features. It judges no
// caller's rights. What must last is in a sandbox's settings or in its folder;
// nothing here is part of a commit.
package outside

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"sync"

	"golang.org/x/sync/singleflight"

	"harness/guest"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/view/sshd"
)

// Config is what a World is made of.
type Config struct {
	Dir    string // the home
	Tree   string // where the file tree is mounted, if it is
	Images image.Cache
	Net    egress.Policy // of sandboxes that have none of their own
	Log    *slog.Logger
}

// A World is the outside of one daemon's sandboxes.
type World struct {
	sandbox.NoHooks
	config  Config
	host    *sandbox.Host
	gateway *egress.Gateway
	vault   *secret.Vault
	remotes *remote.Remotes
	trust   func() []byte
	modules moduleFolders
	opening singleflight.Group // by name

	mu   sync.Mutex
	ties map[sandbox.Handle]*ties
}

// ties are what one sandbox has while the daemon runs.
type ties struct {
	network *egress.Network
	keys    sshd.Keys
	syncing sync.Mutex

	mu        sync.Mutex // guards listeners, and orders changes of policy
	listeners map[uint16]net.Listener
}

// Open returns the world of a host that has not started yet.
func Open(host *sandbox.Host, config Config) (*World, error) {
	vault, err := secret.Open(filepath.Join(config.Dir, "secrets"))
	if err != nil {
		return nil, err
	}
	remotes, err := remote.Open(host, config.Tree)
	if err != nil {
		return nil, err
	}
	gateway, err := egress.Open(egress.Config{NamesFile: filepath.Join(config.Dir, "names"), Certificate: vault.Certificate})
	if err != nil {
		return nil, err
	}
	return &World{config: config, host: host, gateway: gateway, vault: vault, remotes: remotes, ties: map[sandbox.Handle]*ties{},
		trust: sync.OnceValue(func() []byte { return trustBundle(vault.CA()) }), modules: moduleFolders{cache: config.Images}}, nil
}

// Name implements sandbox.Extension.
func (*World) Name() string { return "outside" }

// Started listens on the forwarded ports again.
func (w *World) Started() {
	w.remotes.Started()
	for _, s := range w.host.List() {
		for _, forward := range s.Info().Settings.Forwards {
			w.reopen(s, forward)
		}
	}
}

// Close comes after the host's.
func (w *World) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.ties {
		t.stopListening()
	}
	return errors.Join(w.remotes.Close(), w.gateway.Close(), w.modules.close())
}

func (w *World) tiesOf(s sandbox.Handle) *ties {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ties[s] == nil {
		w.ties[s] = &ties{keys: sshd.Keys{Path: filepath.Join(s.Dir(), "ssh-keys")}, listeners: map[uint16]net.Listener{},
			network: w.gateway.Network(w.Policy(s), func() []egress.Secret { return w.vault.Secrets(s.ID()) })}
	}
	return w.ties[s]
}

// Connect implements sandbox.Extension. None of it waits for the guest.
func (w *World) Connect(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	network := w.applyPolicy(s)
	go func() { _ = network.Serve(context.Background(), client.Packets()) }() // it ends with the link
	client.MountModules(modulesOf{&w.modules, client.Init().Kernel})
	// A guest that lacks a share can still be used, and mended.
	settings := s.Info().Settings
	_, err := w.secretsEnv(ctx, s, client)
	for _, share := range settings.Shares {
		err = errors.Join(err, mount(ctx, client, settings.Workspace, share))
	}
	w.warnIf(s, err, "equipping the guest failed")
}

// JobEnv implements sandbox.Extension.
func (w *World) JobEnv(ctx context.Context, s sandbox.Handle, client *guest.Client) ([]string, error) {
	env, err := w.secretsEnv(ctx, s, client)
	for _, share := range s.Info().Settings.Shares {
		if share.Env != "" {
			env = append(env, share.Env+"="+share.Guest)
		}
	}
	return env, err
}

// Inherit implements sandbox.Extension.
func (w *World) Inherit(fork, source sandbox.Handle) error {
	return errors.Join(w.vault.Copy(source.ID(), fork.ID()), copyBaseline(source, fork))
}

// Forget implements sandbox.Extension.
func (w *World) Forget(s sandbox.Handle) error {
	w.mu.Lock()
	t := w.ties[s]
	delete(w.ties, s)
	w.mu.Unlock()
	if t != nil {
		t.stopListening()
	}
	w.remotes.Forget()
	return w.vault.Forget(s.ID())
}

func (w *World) warnIf(s sandbox.Handle, err error, what string) {
	if err != nil {
		w.config.Log.Warn(what, "sandbox", s.Name(), "error", err)
		s.Report(err)
	}
}
