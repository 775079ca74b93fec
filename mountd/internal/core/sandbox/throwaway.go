package sandbox

import (
	"context"
	"slices"
	"syscall"

	"harness/fs"
)

// Throwaway reports whether the sandbox was forked as one, and has not been retained.
func (s *Sandbox) Throwaway() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Throwaway
}

// goesWithThrowaway reports whether the sandbox is one, or a fork that the guest of one made.
func (s *Sandbox) goesWithThrowaway() bool {
	return slices.ContainsFunc(append(s.ForkedBy(), s.id), func(id string) bool {
		other := s.host.ByID(id)
		return other != nil && other.Throwaway()
	})
}

// ErrThrowaway refuses what would seem to save a sandbox that is about to go for good.
func (s *Sandbox) ErrThrowaway() error {
	return fs.Errorf(syscall.EBUSY, "sandbox %s belongs to a map or a bisect, which will remove it; fork it to have a copy that stays", s.Name())
}

// setThrowaway shows at once, so that the witnesses know it from a fork's first event.
func (c *change) setThrowaway(is bool) {
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	c.record.Throwaway, c.s.record.Throwaway = is, is
}

// Retain makes a throwaway fork an ordinary sandbox, and changes its settings.
func (s *Sandbox) Retain(ctx context.Context, edit func(*Settings)) error {
	return s.do(ctx, func(context.Context) error {
		return s.update(func(r *record) {
			r.Throwaway = false
			edit(&r.Settings)
		})
	})
}

// removeLeftover removes what the last daemon had no more use for. The forks that a
// throwaway's guest made go first, as nothing would tell of them afterwards.
func (h *Host) removeLeftover(s *Sandbox) error {
	if s.record.Throwaway {
		if _, err := h.removeForksOf(h.ctx, s.id, RemoveOptions{Purge: true}); err != nil {
			return err
		}
	}
	_, err := s.remove(h.ctx, RemoveOptions{})
	return err
}
