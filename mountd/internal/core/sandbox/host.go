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
	"time"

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
	// KeepRemoved is for how long a removal or a drop can be undone. With zero, none can.
	KeepRemoved time.Duration
	// FromBackup says that Dir is a backup that no daemon has opened before.
	FromBackup bool
}

// A Host is all the sandboxes of one daemon.
type Host struct {
	Config
	job.LastRefusal
	Backlog Backlog

	machines   *machine.Pool
	built      builtImages
	extensions extensions
	leftovers  []*Sandbox // what the last daemon had not finished making or removing

	// ctx ends when the daemon is closing.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	garbage    atomic.Bool // there may be more than at the last look
	budget     *budget
	starts     startQueue
	gauge      gauge
	watcher    atomic.Pointer[func()]

	// restoring is held to bring a removed sandbox back, or to delete it for good.
	restoring sync.Mutex

	mu        sync.Mutex
	sandboxes map[string]*Sandbox
	promised  map[string]bool            // names that a rename is about to take
	removing  map[*Sandbox]chan struct{} // closed when it is done
	removed   map[string]Removed         // by ID
}

// Open loads the sandboxes in the store, and runs nothing. Features are built on
// the host that it returns, and then given to Start.
func Open(config Config) (*Host, error) {
	h := &Host{Config: config, sandboxes: map[string]*Sandbox{}, removing: map[*Sandbox]chan struct{}{}, removed: map[string]Removed{},
		promised: map[string]bool{}}
	h.Backlog.outer = true
	h.Limits = h.Limits.withDefaults()
	h.budget = newBudget(h.Limits.Memory)
	h.starts = startQueue{limit: h.Limits.Starts, underWay: map[string]int{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	repos, err := h.Store.Repos()
	if err != nil {
		return nil, err
	}
	if err := h.checkFolders(repos); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(h.ScratchDir()); err != nil {
		return nil, err
	}
	for _, dir := range []string{h.ScratchDir(), h.sandboxDir("")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	if err := h.syncFolders(); err != nil {
		return nil, err
	}
	h.machines = machine.NewPool(machine.Config{Scratch: h.ScratchDir(), Store: h.Store, Backends: h.Backends, Images: h.Images,
		Files: h.Files, Log: h.Log, NoSpare: h.NoSpare, Garbage: h.noteGarbage}, repos)
	if err := h.loadBuilt(repos); err != nil {
		return nil, err
	}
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
		if err := h.removeLeftover(s); err != nil {
			return err
		}
	}
	h.leftovers = nil
	if err := h.removeOrphans(); err != nil {
		return err
	}
	if err := h.spareBackup(); err != nil {
		return err
	}
	for _, s := range h.List() {
		s.startIfOwed()
		s.watchDeadline()
	}
	h.background.Go(h.keepHouse)
	h.noteGarbage()
	h.extensions.each(Extension.Started)
	return nil
}

// removeOrphans removes the forks that the last daemon had yet to send after their makers.
func (h *Host) removeOrphans() error {
	for _, s := range h.List() {
		for _, id := range s.ForkedBy() {
			if maker, removed := h.removed[id]; removed && s.Listed() {
				if _, err := s.RemoveWith(h.ctx, RemoveOptions{By: maker.By, ByGuest: maker.ByGuest, with: cmp.Or(maker.With, id)}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// ScratchDir returns a folder for temporary files, which the next daemon empties.
func (h *Host) ScratchDir() string          { return filepath.Join(h.Dir, "scratch") }
func (h *Host) sandboxDir(id string) string { return filepath.Join(h.Dir, "sandboxes", id) }

func (h *Host) loadAll(repos []cas.Repo) error {
	var loaded []*Sandbox
	known := map[string]bool{}
	for _, repo := range repos {
		id, ours := strings.CutPrefix(repo.Name, sandboxRepos)
		if !ours {
			continue
		}
		known[id] = true
		r, err := readRecord(repo)
		if l, _ := readLabel(h.sandboxDir(id)); err == nil && l != r.label() {
			h.writeLabel(r)
		}
		if err == nil && r.Removed != nil {
			kept := slices.DeleteFunc(repo.Kept, func(id cas.Hash) bool { _, dropped := markOfDrop(repo, id); return dropped })
			h.removed[id] = h.describeRemoved(r, *r.Removed, len(kept))
			continue
		}
		var s *Sandbox
		if err == nil {
			s, err = h.load(r, repo)
		}
		if err != nil {
			return fmt.Errorf("loading %s: %w", repo.Name, err)
		}
		loaded = append(loaded, s)
	}
	slices.SortFunc(loaded, func(a, b *Sandbox) int { return a.created.Compare(b.created) })
	for _, s := range loaded {
		if s.record.Unprovisioned || s.record.Throwaway {
			h.leftovers = append(h.leftovers, s)
			continue
		}
		// A name is free as soon as its removal is asked for, so a crash can
		// leave the older holder behind.
		if older := h.sandboxes[s.Name()]; older != nil {
			h.leftovers = append(h.leftovers, older)
		}
		h.sandboxes[s.Name()] = s
	}
	return h.removeStrayDirs(known)
}

// removeStrayDirs deletes what a killed create or purge has left. None has a label.
func (h *Host) removeStrayDirs(known map[string]bool) error {
	entries, err := os.ReadDir(h.sandboxDir(""))
	for _, entry := range entries {
		if !known[entry.Name()] {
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
