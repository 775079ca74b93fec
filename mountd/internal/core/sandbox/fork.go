package sandbox

import "context"

// ForkOptions say how to fork.
type ForkOptions struct {
	Ref string // empty for this instant
	// NoHistory gives the fork one commit, with no parent and no sources.
	NoHistory bool
	// Settings edits the fork's copy of the source's settings, whose slices it
	// must replace and not write. It may be nil.
	Settings func(*Settings)
	// ForkedBy is what the fork's method of that name returns.
	ForkedBy []string
}

// Fork makes a running sandbox, or nothing at all. Unless told otherwise, it
// gets the history that leads to where it starts.
func (s *Sandbox) Fork(ctx context.Context, name string, options ForkOptions) (*Sandbox, error) {
	ref := options.Ref
	if err := s.AwaitCreation(ctx); err != nil {
		return nil, err
	}
	// This is a guess, for a refusal that comes early. Commands that are ahead of
	// the fork may change what it starts from, and that is reserved in the end.
	shape := s.Info().Shape
	if _, likely, err := s.Resolve(ref); err == nil {
		shape = likely.Shape()
	}
	fork, first, err := s.host.prepare(name, shape, "")
	if err != nil {
		return nil, err
	}
	// Only the capture takes this sandbox's lock, so forks start side by side.
	return fork, fork.make(Forked, first, func(_ context.Context, c *change) (commit *Commit, err error) {
		// Even a fork that never gets its turn is known as a guest's.
		if err := fork.setForkedBy(options.ForkedBy); err != nil {
			return nil, err
		}
		err = s.do(ctx, func(ctx context.Context) (err error) {
			c.record.Settings, c.record.Backend, c.record.Pinned = s.record.Settings, s.record.Backend, s.record.Pinned
			c.record.Parent = Parent{s.id, s.Name()}
			if options.Settings != nil {
				options.Settings(&c.record.Settings)
			}
			if s.actor.guest != nil {
				c.forkForGuest(s.actor)
			}
			if err := c.record.Settings.check(); err != nil {
				return err
			}
			if err := s.host.extensions.try(func(e Extension) error { return e.Inherit(fork, s) }); err != nil {
				return err
			}
			switch message := "fork " + name + " from " + s.Name(); {
			case ref == "":
				commit, err = s.saveFor(ctx, c, message, options.NoHistory)
			case options.NoHistory:
				commit, err = c.beginAt(s, ref, message)
			default:
				commit, err = c.borrow(s, ref)
			}
			return err
		})
		return commit, err
	}, true)
}

// forkForGuest makes the fork its maker's, and what the fork starts with its own guest's.
func (c *change) forkForGuest(a actor) {
	c.actor, c.maker, c.record.Makers.Sandbox = a, c.s.id, a.guest.id
	c.record.Settings.GuestAPI = narrower(c.record.Settings.GuestAPI, a.level)
}

// saveFor makes a commit of this instant that only the other change keeps.
func (s *Sandbox) saveFor(ctx context.Context, other *change, message string, noHistory bool) (*Commit, error) {
	if !noHistory {
		if _, err := other.borrow(s, head); err != nil {
			return nil, err
		}
	}
	s.touch()
	s.noticeCrash()
	if s.machine != nil {
		other.stage = s.machine.StageFork()
	}
	c := s.begin()
	defer c.close()
	var commit *Commit
	err := s.save(ctx, c, func(snap snapshot) (err error) {
		other.pin(snap.Snapshot)
		if noHistory {
			commit, err = other.addFirst(message, snap)
		} else if commit, err = other.add(s.record.Head, message, snap); err == nil {
			c.record.addSource(Source{ID: commit.ID})
		}
		return err
	})
	if err == nil && s.machine != nil {
		s.machine.NoteFork()
	}
	return commit, err
}
