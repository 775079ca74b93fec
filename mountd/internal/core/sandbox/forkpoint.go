package sandbox

import "harness/cas"

// A ForkPoint is what forks start from. The first ForkMany that succeeds with one
// fills it in, and must return before the next begins. Later calls then start from
// the same commit, even if no sandbox keeps that any more. Close must follow.
type ForkPoint struct {
	commit    *Commit
	history   []*Commit
	makers    map[cas.Hash]string // as the first fork has them
	firstFork string              // its ID
	hold      *cas.Tx
}

// held keeps the history from the collector, in a transaction that is never committed.
func (p ForkPoint) held(store *cas.Store) ForkPoint {
	p.hold = store.Begin()
	for _, commit := range p.history {
		p.hold.Keep(sandboxRepos+p.firstFork, commit.ID)
	}
	return p
}

// Close lets go of the commits.
func (p *ForkPoint) Close() {
	if p.hold != nil {
		p.hold.Close()
	}
}

// startAt gives a fork the history. What is the first fork's own guest's there is this one's here.
func (c *change) startAt(p ForkPoint) {
	c.kept, c.made = p.history, nil
	for id, maker := range p.makers {
		if maker == p.firstFork {
			maker = c.s.id
		}
		c.noteMade(id, maker)
	}
}
