package sandbox

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
)

// Restore brings a removed sandbox back under a name, or its own if that is
// empty. It comes back paused or stopped. It returns ENOENT if it is gone.
func (h *Host) Restore(ctx context.Context, id, name string) (*Sandbox, error) {
	h.mu.Lock()
	name = cmp.Or(name, h.removed[id].Name)
	h.mu.Unlock()
	// Two records with one name mean to the next daemon that the older was being removed.
	if err := h.AwaitRemovals(ctx, func(other string) bool { return other == name }); err != nil {
		return nil, err
	}
	h.restoring.Lock()
	defer h.restoring.Unlock()
	s, err := h.loadRemoved(id, name)
	if err != nil {
		return nil, err
	}
	t := s.commands.take()
	defer s.unlock(t)
	began := time.Now()
	if err := s.relist(); err != nil {
		_ = s.retire(removed, s.errRemoved()) // the table allows it from paused and stopped
		h.unregister(s)
		return nil, err
	}
	h.mu.Lock()
	delete(h.removed, id)
	h.mu.Unlock()
	// The removal told those who waited for them that they were lost.
	if paused := s.record.Paused; paused != nil && paused.HasMemory() {
		s.warnIf(s.jobs.Restore(paused.Jobs, paused.Trees), "bringing back the paused jobs failed")
	}
	h.extensions.each(func(e Extension) { e.Restored(s) })
	return s, s.observe("restore", began, nil)
}

func (h *Host) loadRemoved(id, name string) (*Sandbox, error) {
	h.mu.Lock()
	_, exists := h.removed[id]
	h.mu.Unlock()
	if !exists {
		return nil, fs.Errorf(syscall.ENOENT, "that sandbox was restored or deleted for good meanwhile")
	}
	if err := CheckName(name); err != nil {
		return nil, err
	}
	repos, err := h.Store.Repos()
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(repos, func(repo cas.Repo) bool { return repo.Name == sandboxRepos+id })
	if at < 0 {
		return nil, fs.Errorf(syscall.EIO, "the store has no record of sandbox %s; run harness check", id)
	}
	r, err := readRecord(repos[at])
	if err != nil {
		return nil, err
	}
	r.Name = name
	return h.load(r, repos[at])
}

// relist takes the name, and then makes the restore durable. It needs the command lock.
func (s *Sandbox) relist() error {
	h := s.host
	h.mu.Lock()
	err := h.checkVacancy(s.Name())
	if err == nil {
		h.sandboxes[s.Name()] = s
	}
	h.mu.Unlock()
	if fs.Errno(err) == syscall.EEXIST {
		return fs.Errorf(syscall.EEXIST, "another sandbox is named %s now; give a new name after it, as in restore %[1]s %[1]s-old", s.Name())
	}
	if err != nil {
		return err
	}
	// It would otherwise follow a removed maker again, at the next daemon's start.
	if err := s.setForkedBy(slices.DeleteFunc(s.ForkedBy(), func(id string) bool { return h.ByID(id) == nil })); err != nil {
		return err
	}
	return s.update(func(r *record) {
		// What a user has saved from a guest is not that guest's to remove again.
		if r.Removed.ByGuest {
			r.Makers.Sandbox = ""
		}
		// Whoever brings it back wants to keep it.
		if r.Settings.TTL.Removes() {
			r.Settings.TTL = TTL{}
		}
		r.Removed = nil
	})
}

// StartLater is Start for a caller who does not wait. A failure shows in the sandbox's err.
func (s *Sandbox) StartLater() {
	s.host.background.Go(func() {
		if err := s.Start(s.host.ctx); err != nil {
			s.Report(err)
		}
	})
}
