package sandbox

import "context"

// Throwaway reports whether the sandbox was forked as one, and has not been retained.
func (s *Sandbox) Throwaway() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.Throwaway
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
