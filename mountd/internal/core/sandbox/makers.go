package sandbox

import (
	"maps"
	"slices"

	"harness/cas"
)

// makers says which guest made what in one sandbox, by the ID of that guest's
// sandbox. All that it does not name is the owner's.
//
// It is part of the record, and of no commit. So it changes in the same transaction
// as the history, and nothing that is pulled, imported or forked can bring one along.
// Its maps and slices are replaced, never edited.
type makers struct {
	Commits  map[cas.Hash]string `json:"commits,omitempty"`
	Branches map[string]string   `json:"branches,omitempty"`
	// Sandbox is the maker of a guest's fork, until a user adds to its history.
	Sandbox string `json:"sandbox,omitempty"`
	// Left holds the branches that guests have left since anyone else chose one.
	Left []string `json:"left,omitempty"`
}

// A Made is what one guest has made in a sandbox, as of one instant. That includes
// the work of the forks below it, in which it could have run anything.
type Made struct {
	makers makers
	ids    []string // of the guest, and of the forks that lead from it to the sandbox
}

// MadeBy returns what the guest of the sandbox with that ID has made here.
func (s *Sandbox) MadeBy(guestID string) Made {
	s.mu.Lock()
	all := s.record.Makers
	s.mu.Unlock()
	return Made{all, s.chainFrom(guestID)}
}

func (s *Sandbox) chainFrom(guestID string) []string {
	chain := append(s.ForkedBy(), s.id)
	if at := slices.Index(chain, guestID); at >= 0 {
		return chain[at:]
	}
	return nil
}

// Commit reports whether the guest made a commit.
func (m Made) Commit(id cas.Hash) bool { return slices.Contains(m.ids, m.makers.Commits[id]) }

// Branch reports whether the guest made a branch, and only guests have moved it.
func (m Made) Branch(name string) bool { return slices.Contains(m.ids, m.makers.Branches[name]) }

// MayEnter reports whether the guest may make a branch the current one, which its
// commits would then advance.
func (m Made) MayEnter(name string) bool {
	return m.Branch(name) || slices.Contains(m.makers.Left, name)
}

func (m Made) sandbox() bool { return slices.Contains(m.ids, m.makers.Sandbox) }

// noteMade gives a commit that is new to this sandbox its maker, which may be "".
func (c *change) noteMade(id cas.Hash, maker string) {
	if maker == "" {
		return
	}
	if c.made == nil {
		c.made = map[cas.Hash]string{}
	}
	c.made[id] = maker
}

// noteBorrowed lets a guest keep what it made in another sandbox. For anyone
// else, all that is borrowed becomes the owner's.
func (c *change) noteBorrowed(from *Sandbox, commits []*Commit) {
	if c.actor.guest == nil {
		return
	}
	made := from.MadeBy(c.actor.guest.id)
	for _, commit := range commits {
		switch {
		case made.makers.Commits[commit.ID] == from.id && made.Commit(commit.ID):
			c.noteMade(commit.ID, c.maker) // a fork's guest goes on where its source's was
		case made.Commit(commit.ID):
			c.noteMade(commit.ID, c.actor.guest.id)
		}
	}
}

// makerOf counts the commits that the change is adding.
func (c *change) makerOf(id cas.Hash) string {
	if maker, isNew := c.made[id]; isNew {
		return maker
	}
	return c.record.Makers.Commits[id]
}

// settleMakers makes the record say who made what, once the change is complete.
func (c *change) settleMakers() {
	m := &c.record.Makers
	if len(c.made)+len(c.dropped) > 0 {
		m.Commits = cloneToEdit(m.Commits)
		maps.Copy(m.Commits, c.made)
		for _, id := range c.dropped {
			delete(m.Commits, id)
		}
	}
	if len(c.refs) > 0 {
		m.Branches = cloneToEdit(m.Branches)
	}
	for name, id := range c.refs {
		if id.IsZero() || c.maker == "" {
			delete(m.Branches, name)
		} else if c.s.refs[name].IsZero() {
			m.Branches[name] = c.maker
		}
	}
	c.settleLeft()
	if m.Sandbox == "" || len(c.kept)+len(c.refs) == 0 {
		return
	}
	// A fork belongs to the highest of those whose work is in it.
	if c.actor.user || slices.Contains(c.s.chainFrom(c.actor.guestID()), m.Sandbox) {
		m.Sandbox = c.actor.guestID()
	}
}

func (c *change) settleLeft() {
	left, was := slices.Clone(c.record.Makers.Left), c.s.record.Branch
	switch {
	case was == c.record.Branch:
	case c.maker == "":
		left = nil
	case was != "" && !slices.Contains(left, was):
		left = append(left, was)
	}
	c.record.Makers.Left = slices.DeleteFunc(left, func(name string) bool {
		id, changes := c.refs[name]
		return changes && id.IsZero()
	})
}

func cloneToEdit[K comparable](m map[K]string) map[K]string {
	clone := make(map[K]string, len(m))
	maps.Copy(clone, m)
	return clone
}
