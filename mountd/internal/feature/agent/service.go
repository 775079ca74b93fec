// Package agent runs coding agents inside sandboxes.
//
// A session is one conversation, and a turn is one job of the sandbox, followed
// by a commit. The agent keeps its own memory on the guest's disk; what the host
// knows of a conversation is part of every commit too, so both go back together.
// A sandbox's journal of events is in no commit, and its sequence only rises.
//
// Every turn that begins ends with a turn.ended event, whatever its agent does.
package agent

import (
	"context"
	"log/slog"
	"sync"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/secret"
)

// Config is what a Service is made of.
type Config struct {
	Host    *sandbox.Host
	Catalog catalog.Catalog
	Secrets *secret.Service
	Images  image.Cache
	Log     *slog.Logger
}

// A Service has the agents of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	Config
	life  context.Context
	end   context.CancelFunc
	turns sync.WaitGroup

	mu    sync.Mutex
	teams map[sandbox.Handle]*Team
}

// New returns a service for a host that has not started yet.
func New(config Config) *Service {
	v := &Service{Config: config, teams: map[sandbox.Handle]*Team{}}
	v.life, v.end = context.WithCancel(context.Background())
	return v
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "agents" }

// Started takes up the turns that the last daemon left running.
func (v *Service) Started() {
	for _, s := range v.Host.List() {
		v.Team(s)
	}
}

// Restored takes up the turns that a sandbox was removed in.
func (v *Service) Restored(box sandbox.Handle) { v.teamOf(box) }

// Close leaves the running turns to the next daemon. It comes before the host's.
func (v *Service) Close() {
	v.mu.Lock()
	v.end()
	v.mu.Unlock()
	v.turns.Wait()
}

// spawn runs nothing once the service is closed.
func (v *Service) spawn(work func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.life.Err() == nil {
		v.turns.Go(work)
	}
}

// Team returns the agents of a sandbox.
func (v *Service) Team(s *sandbox.Sandbox) *Team {
	v.mu.Lock()
	t := v.teams[s]
	if t == nil {
		t = newTeam(v, s)
		if t.gone = !s.Listed(); !t.gone {
			v.teams[s] = t
		}
	}
	v.mu.Unlock()
	t.loading.Do(t.load)
	return t
}

// teamOf is Team for a hook. It returns nil for a sandbox that is being removed
// and never had one.
func (v *Service) teamOf(box sandbox.Handle) *Team {
	if s := v.Host.ByID(box.ID()); s != nil {
		return v.Team(s)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.teams[box]
}

// Removing implements sandbox.Extension.
func (v *Service) Removing(box sandbox.Handle) {
	if t := v.teamOf(box); t != nil {
		t.disband()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.teams, box)
}
