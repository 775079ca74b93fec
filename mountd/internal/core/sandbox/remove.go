package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"harness/fs"
)

// flushTime is how long a guest that is being removed gets to write out its disk.
const flushTime = 15 * time.Second

// RemoveOptions say how to remove.
type RemoveOptions struct {
	Purge bool   // delete it for good
	By    string // who asked, in the caller's own words
	// ByGuest says that a guest asks. What holds only guests' work is then first in line to go for good.
	ByGuest bool

	with string // the ID of the sandbox whose removal this follows from
}

// A Removal is how one went.
type Removal struct {
	Removed Removed
	Forks   []Removed // that its guest had made, and that went with it
	Err     error
}

// Remove is RemoveWith for the daemon itself.
func (s *Sandbox) Remove(ctx context.Context) error {
	_, err := s.RemoveWith(ctx, RemoveOptions{})
	return err
}

// RemoveWith ends the sandbox and the forks that its guest made. Unless they are
// purged, Restore can bring them back for Host.KeepRemoved.
func (s *Sandbox) RemoveWith(ctx context.Context, options RemoveOptions) (Removal, error) {
	done, err := s.RemoveLater(ctx, options)
	if err != nil {
		return Removal{}, err
	}
	removal := <-done
	return removal, removal.Err
}

// RemoveLater frees the name at once, and removes the sandbox once the commands
// before have finished. The channel tells how that went.
// There is no removal by name, since a name can change hands after a check.
func (s *Sandbox) RemoveLater(ctx context.Context, options RemoveOptions) (<-chan Removal, error) {
	h := s.host
	defer h.historyMoved()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil, errClosing()
	}
	if h.sandboxes[s.Name()] != s {
		return nil, s.errRemoved()
	}
	done, gone := make(chan Removal, 1), make(chan struct{})
	delete(h.sandboxes, s.Name())
	h.removing[s] = gone
	h.budget.markLeaving(s)
	h.background.Go(func() {
		ctx := context.WithoutCancel(ctx) // the name is gone, so there is no way back
		_ = s.Backlog.waitForCommands(ctx)
		t := s.commands.take()
		_ = t.lock(ctx)
		began := time.Now()
		removed, err := s.remove(ctx, options)
		err = s.observe("remove", began, err)
		s.unlock(t)
		forks, forksErr := h.removeForksOf(ctx, s.id, options)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.removing, s)
		close(gone)
		done <- Removal{removed, forks, errors.Join(err, forksErr)}
	})
	return done, nil
}

// removeForksOf goes on until there are none, as they may fork meanwhile.
func (h *Host) removeForksOf(ctx context.Context, id string, options RemoveOptions) (forks []Removed, err error) {
	if options.with == "" {
		options.with = id
	}
	for h.ctx.Err() == nil { // the next daemon finishes it
		var pending []<-chan Removal
		for _, fork := range h.List() {
			if slices.Contains(fork.ForkedBy(), id) {
				if done, err := fork.RemoveLater(ctx, options); err == nil {
					pending = append(pending, done)
				}
			}
		}
		if len(pending) == 0 {
			break
		}
		for _, done := range pending {
			removal := <-done
			forks, err = slices.Concat(forks, []Removed{removal.Removed}, removal.Forks), errors.Join(err, removal.Err)
		}
	}
	return forks, err
}

// remove needs the command lock.
func (s *Sandbox) remove(ctx context.Context, options RemoveOptions) (Removed, error) {
	ofGuest := s.record.Makers.Sandbox != ""
	mark := removalMark{Time: time.Now(), By: options.By, ByGuest: options.ByGuest && ofGuest, OfGuest: ofGuest,
		With: options.with, WasRunning: s.record.State == Running || s.record.ResumeAtStart}
	// A user's work goes for good only by name. What was never finished is of no use to anyone.
	if options.Purge && (options.with == "" || ofGuest) || s.host.KeepRemoved == 0 || s.state == unmade || s.record.Unprovisioned || s.record.Throwaway {
		gone := s.host.describeRemoved(s.record, mark, len(s.commits))
		gone.Name, gone.Until = s.Name(), time.Time{}
		return gone, s.destroy(removed, s.errRemoved())
	}
	s.host.extensions.each(func(e Extension) { e.Removing(s) })
	s.noticeCrash()
	mark.Unflushed = s.machine != nil && s.flush(ctx) != nil
	if err := s.end(removed, s.errRemoved()); err != nil {
		return Removed{}, err
	}
	err := s.update(func(r *record) {
		if r.State == Running {
			r.State = Stopped
		}
		r.Removed, r.ResumeAtStart, r.Overlays = &mark, false, s.lastingOverlays()
	})
	if err != nil {
		return Removed{}, s.errNotRemoved(err)
	}
	gone := s.host.describeRemoved(s.record, mark, len(s.commits))
	s.changing.Lock()
	s.forgetHistory()
	s.changing.Unlock()
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	s.host.removed[s.id] = gone
	return gone, nil
}

// flush has the guest write out what it has cached, and leaves it frozen.
func (s *Sandbox) flush(ctx context.Context) error {
	if s.state == silent {
		return s.why
	}
	if err := s.host.Store.Room(); err != nil {
		return err // its writes would wait
	}
	return s.machine.Freeze(ctx, flushTime)
}

// end ends the machine and the jobs, and frees all that the sandbox holds open.
func (s *Sandbox) end(final state, why error) error {
	s.dropMachine()
	s.jobs.LoseAll()
	s.jobs.RemoveUnstarted()
	defer s.host.extensions.each(func(e Extension) { e.Removed(s) })
	return s.retire(final, why)
}

// destroy ends the machine and deletes all that the sandbox has stored.
func (s *Sandbox) destroy(final state, why error) error {
	s.host.extensions.each(func(e Extension) { e.Removing(s) })
	if err := s.end(final, why); err != nil {
		return err
	}
	return s.host.erase(s)
}

// erase deletes all that sandboxes which have ended have stored. Their records go in one transaction.
func (h *Host) erase(all ...*Sandbox) (err error) {
	var ids []string
	for _, s := range all {
		s.changing.Lock()
		defer s.changing.Unlock()
		ids = append(ids, s.id)
	}
	if err := h.deleteRepos(ids...); err != nil {
		return all[0].errNotRemoved(err)
	}
	for _, s := range all {
		s.forgetHistory()
		err = errors.Join(err, h.forget(s.id))
	}
	return err
}

// forgetHistory needs changing held for writing.
func (s *Sandbox) forgetHistory() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.commits)
	clear(s.refs)
	clear(s.dropped)
	s.reflog = nil
}

func (s *Sandbox) errNotRemoved(err error) error {
	return fmt.Errorf("removing %s failed, and it will be back with the next daemon: %w", s.Name(), err)
}

func (s *Sandbox) errRemoved() error {
	return fs.Errorf(syscall.ENOENT, "sandbox %s was removed", s.Name())
}
