// Package feature puts a daemon's features together. Each is a package below
// this one, plugs into the core as a sandbox.Extension, and judges no caller's rights.
package feature

import (
	"errors"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/backup"
	"harness/mountd/internal/feature/build"
	"harness/mountd/internal/feature/desktop"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/images"
	"harness/mountd/internal/feature/merge"
	"harness/mountd/internal/feature/network"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/feature/share"
	"harness/mountd/internal/feature/sshkey"
	"harness/mountd/internal/feature/trail"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/internal/hostdir"
)

// Config is what the features need beyond their host.
type Config struct {
	Tree      string // where the file tree is mounted, if it is
	Images    image.Cache
	Net       egress.Policy // of sandboxes that have none of their own
	Harnesses catalog.Catalog
}

// A Set is the features of one daemon.
type Set struct {
	Agents    *agent.Service
	Backups   *backup.Service
	Builds    *build.Service
	Images    *images.Service
	Merges    *merge.Service
	Network   *network.Service
	Remotes   *remote.Remotes
	Secrets   *secret.Service
	Shares    *share.Service
	SSH       *sshkey.Service
	Trail     *trail.Service
	Workspace *workspace.Service
}

// Open builds the features of a host that has not started yet.
func Open(host *sandbox.Host, config Config) (*Set, error) {
	secrets, err := secret.OpenService(host)
	if err != nil {
		return nil, err
	}
	guard := hostdir.Guard{Home: host.Dir, Tree: config.Tree}
	s := &Set{
		Agents:    agent.New(agent.Config{Host: host, Catalog: config.Harnesses, Secrets: secrets, Images: config.Images, Log: host.Log}),
		Images:    images.New(host, config.Images),
		Merges:    merge.New(host),
		Secrets:   secrets,
		Shares:    &share.Service{Guard: guard, Log: host.Log},
		SSH:       &sshkey.Service{Home: host.Dir},
		Workspace: workspace.New(host, guard, secrets.Vault),
	}
	s.Backups = &backup.Service{Host: host, Workspace: s.Workspace, Tree: config.Tree}
	if s.Remotes, err = remote.Open(host, config.Tree); err != nil {
		return nil, err
	}
	if s.Network, err = network.Open(host, config.Net, secrets.Vault); err != nil {
		return nil, errors.Join(err, s.Remotes.Close())
	}
	if s.Builds, err = build.Open(host, s.Network, guard); err != nil {
		return nil, errors.Join(err, s.Network.Close(), s.Remotes.Close())
	}
	s.Trail = trail.Open(host, secrets.Vault)
	return s, nil
}

// Extensions returns what to give the host's Start, in the order of their hooks.
func (s *Set) Extensions() []sandbox.Extension {
	return []sandbox.Extension{s.Remotes, s.Network, unlessBare{s.Images}, unlessBare{s.Secrets}, s.Shares, s.SSH, s.Workspace, s.Agents, desktop.Extension{}, s.Trail}
}

// Close comes after the host's. The agents are closed before that, by whoever closes the host.
func (s *Set) Close() error {
	s.Workspace.Stop()
	s.Trail.Close()
	return errors.Join(s.Network.Close(), s.Remotes.Close(), s.Images.Close())
}
