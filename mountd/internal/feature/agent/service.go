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
	"harness/mountd/internal/feature/outside"
)

// Config is what a Service is made of.
type Config struct {
	Catalog catalog.Catalog
	World   *outside.World
	Images  image.Cache
	Log     *slog.Logger
}

// A Service has the agents of one daemon. It is the core's Companion.
type Service struct {
	Config
	life  context.Context
	end   context.CancelFunc
	turns sync.WaitGroup

	mu    sync.Mutex
	teams map[*sandbox.Sandbox]*Team
}

// New returns a service for sandbox.Config. Adopt must follow.
func New(config Config) *Service {
	v := &Service{Config: config, teams: map[*sandbox.Sandbox]*Team{}}
	v.life, v.end = context.WithCancel(context.Background())
	return v
}

// Adopt takes up the turns that the last daemon left running.
func (v *Service) Adopt(host *sandbox.Host) {
	for _, s := range host.List() {
		v.Team(s)
	}
}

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

// Forget implements sandbox.Companion.
func (v *Service) Forget(s *sandbox.Sandbox) {
	v.Team(s).disband()
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.teams, s)
}
