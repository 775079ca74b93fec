// Package sandbox is the core of the daemon: the lifecycle and the history of
// every sandbox. Package machine runs their guests.
//
// Commands on one sandbox take effect one at a time, in the order they came. A
// command's context matters only while it waits for the command lock: once it has
// begun, it finishes. Asking about a sandbox never waits and never wakes it.
//
// All that must outlast the daemon is in one record per sandbox, which changes
// in one synced transaction together with its refs and commits.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/machine"
)

// Config is what a Host is made of.
type Config struct {
	Version  string
	Dir      string
	Store    *cas.Store
	Backends machine.Backends
	Images   machine.Images
	Files    machine.FileServer
	Log      *slog.Logger
	Limits   Limits
	NoSpare  bool // keep no VMM ahead of a create, a checkout or a fork
}

// A Host is all the sandboxes of one daemon.
type Host struct {
	Config
	job.LastRefusal
	Backlog Backlog

	machines   *machine.Pool
	extensions extensions
	leftovers  []*Sandbox // what the last daemon had not finished making or removing

	// ctx ends when the daemon is closing.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	garbage    chan struct{}
	budget     *budget
	gauge      gauge
	watcher    atomic.Pointer[func()]

	mu        sync.Mutex
	sandboxes map[string]*Sandbox
	removing  map[*Sandbox]struct{}
}

// Open loads the sandboxes in the store, and runs nothing. Features are built on
// the host that it returns, and then given to Start.
func Open(config Config) (*Host, error) {
	h := &Host{Config: config, garbage: make(chan struct{}, 1),
		sandboxes: map[string]*Sandbox{}, removing: map[*Sandbox]struct{}{}}
	h.Backlog.outer = true
	h.Limits = h.Limits.withDefaults()
	h.budget = newBudget(h.Limits.Memory)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if err := os.RemoveAll(h.scratchDir()); err != nil {
		return nil, err
	}
	for _, dir := range []string{h.scratchDir(), h.sandboxDir("")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	repos, err := h.Store.Repos()
	if err != nil {
		return nil, err
	}
	h.machines = machine.NewPool(machine.Config{Scratch: h.scratchDir(), Store: h.Store, Backends: h.Backends, Images: h.Images,
		Files: h.Files, Log: h.Log, NoSpare: h.NoSpare, Garbage: h.noteGarbage}, repos)
	if err := h.loadAll(repos); err != nil {
		return nil, err
	}
	return h, nil
}

// Start comes once, before any command. The sandboxes that were running when
// their daemon ended start again in the background.
func (h *Host) Start(all ...Extension) error {
	h.extensions = all
	for _, s := range h.leftovers {
		if err := s.destroy(removed, s.errRemoved()); err != nil {
			return err
		}
	}
	h.leftovers = nil
	for _, s := range h.List() {
		s.startIfOwed()
	}
	h.background.Go(h.collectWhenWorthIt)
	h.noteGarbage()
	h.extensions.each(Extension.Started)
	return nil
}

func (h *Host) scratchDir() string          { return filepath.Join(h.Dir, "scratch") }
func (h *Host) sandboxDir(id string) string { return filepath.Join(h.Dir, "sandboxes", id) }

func (h *Host) loadAll(repos []cas.Repo) error {
	var loaded []*Sandbox
	for _, repo := range repos {
		if strings.HasPrefix(repo.Name, sandboxRepos) {
			s, err := h.load(repo)
			if err != nil {
				return fmt.Errorf("loading %s: %w", repo.Name, err)
			}
			loaded = append(loaded, s)
		}
	}
	slices.SortFunc(loaded, func(a, b *Sandbox) int { return a.created.Compare(b.created) })
	for _, s := range loaded {
		if s.record.Unprovisioned {
			h.leftovers = append(h.leftovers, s)
			continue
		}
		// A name is free as soon as its removal is asked for, so a crash can
		// leave the older holder behind.
		if older := h.sandboxes[s.name]; older != nil {
			h.leftovers = append(h.leftovers, older)
		}
		h.sandboxes[s.name] = s
	}
	return h.removeStrayDirs(loaded)
}

func (h *Host) removeStrayDirs(known []*Sandbox) error {
	entries, err := os.ReadDir(h.sandboxDir(""))
	for _, entry := range entries {
		if !slices.ContainsFunc(known, func(s *Sandbox) bool { return s.id == entry.Name() }) {
			if err := os.RemoveAll(h.sandboxDir(entry.Name())); err != nil {
				return err
			}
		}
	}
	return err
}

// DefaultBackend names the back end that a new sandbox gets, or is "none".
func (h *Host) DefaultBackend() string {
	backend, err := h.Backends.Backend(h.ctx, "")
	if err != nil {
		return "none"
	}
	return backend.Platform().VMM
}

// Get finds a sandbox by name.
func (h *Host) Get(name string) (*Sandbox, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sandboxes[name]; s != nil {
		return s, nil
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %q; check the name, or create it", name)
}

// Listed reports whether the sandbox still has its name.
func (s *Sandbox) Listed() bool {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	return s.host.sandboxes[s.name] == s
}

// ByID finds a sandbox that has not been removed, or returns nil.
func (h *Host) ByID(id string) *Sandbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sandboxes {
		if s.id == id {
			return s
		}
	}
	return nil
}

// Find finds a sandbox by ID or name.
func (h *Host) Find(idOrName string) (*Sandbox, error) {
	if s := h.ByID(idOrName); s != nil {
		return s, nil
	}
	return h.Get(idOrName)
}

// List returns the sandboxes, by name.
func (h *Host) List() []*Sandbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.sandboxes), func(a, b *Sandbox) int { return strings.Compare(a.name, b.name) })
}

// register gives a new sandbox its name and its memory, or neither.
func (h *Host) register(s *Sandbox) error {
	refusal := h.budget.reserve(s, s.record.Shape.Memory)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := cmp.Or(h.checkVacancy(s.name), refusal); err != nil {
		h.budget.keep(s, 0)
		return err
	}
	h.sandboxes[s.name] = s
	return nil
}

// checkVacancy is called with h.mu held.
func (h *Host) checkVacancy(name string) error {
	switch {
	case h.ctx.Err() != nil:
		return errClosing()
	case h.sandboxes[name] != nil:
		return fs.Errorf(syscall.EEXIST, "sandbox %s exists already; rm it or choose another name", name)
	case len(h.sandboxes) >= h.Limits.Sandboxes:
		return fs.Errorf(syscall.EDQUOT, "this daemon allows %d sandboxes; remove one, or raise limits.sandboxes in config.toml", h.Limits.Sandboxes)
	}
	return nil
}

func (h *Host) unregister(s *Sandbox) {
	defer h.historyMoved()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sandboxes[s.name] == s {
		delete(h.sandboxes, s.name)
	}
}

func errClosing() error {
	return fs.Errorf(syscall.ESHUTDOWN, "the daemon is shutting down; try again when it is back")
}

// Close pauses every sandbox, once its current command has finished.
func (h *Host) Close() error {
	h.mu.Lock()
	h.cancel()
	h.machines.Stop()
	all := slices.AppendSeq(slices.Collect(maps.Values(h.sandboxes)), maps.Keys(h.removing))
	h.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(4)
	errs := make([]error, len(all))
	for i, s := range all {
		group.Go(func() error { errs[i] = s.close(); return nil })
	}
	_ = group.Wait()
	h.background.Wait()
	h.machines.Wait()
	return errors.Join(errs...)
}
