package sandbox

import (
	"cmp"
	"context"
)

// ForkOptions say how to fork.
type ForkOptions struct {
	Ref string // empty for this instant
	// NoHistory gives the fork one commit, with no parent and no sources.
	NoHistory bool
	// Settings edits the fork's copy of the source's settings, whose slices it
	// must replace and not write. It may be nil.
	Settings func(*Settings) error
	// ForkedBy is what the fork's method of that name returns.
	ForkedBy []string
	// Called stands for the forks in the message of the commit that they start with.
	// It is the first one's name if empty.
	Called string
	// Throwaway forks go for good when they are removed or their daemon ends, until Retain.
	Throwaway bool
	// ForkPoint, if set, has several calls start from one commit.
	ForkPoint *ForkPoint
}

// Fork makes a running sandbox, or nothing at all. Unless told otherwise, it
// gets the history that leads to where it starts.
func (s *Sandbox) Fork(ctx context.Context, name string, options ForkOptions) (*Sandbox, error) {
	forks, err := s.ForkMany(ctx, []string{name}, options)
	if len(forks) == 0 {
		return nil, err
	}
	return forks[0], err
}

// ForkMany is Fork for several different names, from one capture. It makes all
// of them or none. With an error it returns those that it had begun, which are gone.
func (s *Sandbox) ForkMany(ctx context.Context, names []string, options ForkOptions) ([]*Sandbox, error) {
	if err := s.AwaitCreation(ctx); err != nil {
		return nil, err
	}
	options.Called = cmp.Or(options.Called, names[0])
	point := cmp.Or(options.ForkPoint, new(ForkPoint))
	b, err := s.host.prepareBatch(names, s.likelyShape(point, options.Ref), "")
	if err != nil {
		return nil, err
	}
	found := *point
	// Only the capture takes this sandbox's lock, so forks start side by side.
	err = b.make(Forked, func(_ context.Context, changes []*change) (*Commit, error) {
		// Even a fork that never gets its turn is known as a guest's.
		for _, c := range changes {
			c.setThrowaway(options.Throwaway)
			if err := c.s.setForkedBy(options.ForkedBy); err != nil {
				return nil, err
			}
		}
		err := s.do(ctx, func(ctx context.Context) (err error) {
			for _, c := range changes {
				if err := c.inherit(s, options); err != nil {
					return err
				}
			}
			if found.commit == nil {
				found, err = s.findPoint(ctx, changes[0], options)
			}
			return err
		})
		for _, c := range changes {
			c.startAt(found)
		}
		return found.commit, err
	}, true)
	if err == nil && options.ForkPoint != nil && point.commit == nil {
		*point = found.held(s.host.Store)
	}
	return b.members, err
}

// likelyShape is a guess, for a refusal that comes early. Commands that are ahead
// of a fork may change what it starts from, and that is reserved in the end.
func (s *Sandbox) likelyShape(point *ForkPoint, ref string) Shape {
	if point.commit != nil {
		return point.commit.Shape()
	}
	if _, likely, err := s.Resolve(ref); err == nil {
		return likely.Shape()
	}
	return s.Info().Shape
}

// inherit gives a fork all that it has from its source but history. It needs the source's command lock.
func (c *change) inherit(source *Sandbox, options ForkOptions) error {
	c.record.Settings, c.record.Backend, c.record.Pinned = source.record.Settings, source.record.Backend, source.record.Pinned
	c.record.Parent = Parent{source.id, source.Name()}
	if options.Settings != nil {
		if err := options.Settings(&c.record.Settings); err != nil {
			return err
		}
	}
	if source.actor.guest != nil {
		c.forkForGuest(source.actor)
	}
	if err := c.record.Settings.check(); err != nil {
		return err
	}
	return source.host.extensions.try(func(e Extension) error { return e.Inherit(c.s, source) })
}

// findPoint has a fork's change keep what it is to start from.
func (s *Sandbox) findPoint(ctx context.Context, c *change, options ForkOptions) (point ForkPoint, err error) {
	switch message := "fork " + options.Called + " from " + s.Name(); {
	case options.Ref == "":
		point.commit, err = s.saveFor(ctx, c, message, options.NoHistory)
	case options.NoHistory:
		point.commit, err = c.beginAt(s, options.Ref, message)
	default:
		point.commit, err = c.borrow(s, options.Ref)
	}
	point.history, point.makers, point.firstFork = c.kept, c.made, c.s.id
	return point, err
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
