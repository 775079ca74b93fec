package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"harness/fs"
)

// Remove returns when the sandbox and its history are gone.
func (s *Sandbox) Remove(ctx context.Context) error {
	done, err := s.RemoveLater(ctx)
	if err != nil {
		return err
	}
	return <-done
}

// RemoveLater frees the name at once, and destroys the sandbox and its history
// once the commands before have finished. The channel tells how that went.
// There is no removal by name, since a name can change hands after a check.
func (s *Sandbox) RemoveLater(ctx context.Context) (<-chan error, error) {
	h := s.host
	defer h.historyMoved()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil, errClosing()
	}
	if h.sandboxes[s.name] != s {
		return nil, s.errRemoved()
	}
	done := make(chan error, 1)
	delete(h.sandboxes, s.name)
	h.removing[s] = struct{}{}
	h.budget.markLeaving(s)
	h.background.Go(func() {
		ctx := context.WithoutCancel(ctx) // the name is gone, so there is no way back
		_ = s.Backlog.waitForCommands(ctx)
		t := s.commands.take()
		_ = t.lock(ctx)
		err := s.observe("remove", time.Now(), s.destroy(removed, s.errRemoved()))
		s.unlock(t)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.removing, s)
		done <- err
	})
	return done, nil
}

// destroy ends the machine and deletes all that the sandbox has stored.
func (s *Sandbox) destroy(final state, why error) error {
	s.host.extensions.each(func(e Extension) { e.Removing(s) })
	s.dropMachine()
	s.jobs.LoseAll()
	s.jobs.RemoveUnstarted()
	if err := s.retire(final, why); err != nil {
		return err
	}
	tx := s.host.Store.Begin()
	defer tx.Close()
	tx.DeleteRepo(s.repo())
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("removing %s failed, and it will be back with the next daemon: %w", s.name, err)
	}
	s.mu.Lock()
	clear(s.commits)
	clear(s.refs)
	s.mu.Unlock()
	s.host.noteGarbage()
	err := s.host.extensions.try(func(e Extension) error { return e.Forget(s) })
	return errors.Join(err, os.RemoveAll(s.host.sandboxDir(s.id)))
}

func (s *Sandbox) errRemoved() error {
	return fs.Errorf(syscall.ENOENT, "sandbox %s was removed", s.name)
}
