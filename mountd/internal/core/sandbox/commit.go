package sandbox

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
)

// keptAutomatic is how many automatic commits a sandbox keeps. Those of each guest
// are counted apart, so that its checkouts push out nobody else's.
const keptAutomatic = 50

// CommitOptions say how to commit.
type CommitOptions struct {
	Message string
	IfHead  string // an ID or its prefix that head must have
}

// Commit saves memory, processes and disk as of one instant, durably, and
// advances the branch. Of a stopped sandbox it saves the disk.
func (s *Sandbox) Commit(ctx context.Context, options CommitOptions) (*Commit, error) {
	var commit *Commit
	err := s.step(ctx, "commit", func(ctx context.Context) (err error) {
		if err = s.checkHead(options.IfHead); err == nil && s.record.State != Stopped {
			err = s.wake(ctx)
		}
		if err == nil {
			commit, err = s.commit(ctx, options.Message)
		}
		return err
	})
	return commit, err
}

func (s *Sandbox) commit(ctx context.Context, message string) (*Commit, error) {
	if err := s.checkRoom(s.actor); err != nil {
		return nil, err
	}
	c := s.begin()
	defer c.close()
	var commit *Commit
	err := s.save(ctx, c, func(snap snapshot) (err error) {
		if commit, err = c.add(c.record.Head, message, snap); err != nil {
			return err
		}
		c.advance(commit)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return commit, nil
}

// advance makes a new commit head, and moves the current branch to it.
func (c *change) advance(commit *Commit) {
	c.record.Head, c.record.Sources, c.advanced = commit.ID, nil, commit.ID
	if c.record.Branch != "" {
		c.refs[c.record.Branch] = commit.ID
	}
}

func (s *Sandbox) checkHead(want string) error {
	switch {
	case want == "":
		return nil
	case !idPattern.MatchString(want):
		return fs.Errorf(syscall.EINVAL, "%.80q is not a commit ID; give 4 to 64 of its hex digits", want)
	case !strings.HasPrefix(s.record.Head.String(), strings.ToLower(want)):
		return fs.Errorf(syscall.ESTALE, "head is %s, not %s; read log to see what was committed meanwhile", Short(s.record.Head), want)
	}
	return nil
}

// add makes a commit that this sandbox keeps.
func (c *change) add(parent cas.Hash, message string, snap snapshot) (*Commit, error) {
	commit, err := putCommit(c.tx, parent, message, snap)
	if err == nil {
		c.kept = append(c.kept, commit)
		c.noteMade(commit.ID, c.maker)
	}
	return commit, err
}

// expireAutomatic drops the oldest automatic commits. One that head or a branch
// points at has become part of history, and is automatic no longer.
func (c *change) expireAutomatic() {
	adopted := map[cas.Hash]bool{c.record.Head: true}
	for _, id := range c.refs {
		adopted[id] = true
	}
	automatic := slices.DeleteFunc(c.record.Automatic, func(id cas.Hash) bool {
		return adopted[id] || slices.Contains(c.dropped, id)
	})
	counts := map[string]int{}
	for _, id := range automatic {
		counts[c.makerOf(id)]++
	}
	c.record.Automatic = nil
	for _, id := range automatic {
		if maker := c.makerOf(id); counts[maker] > keptAutomatic {
			counts[maker]--
			c.dropped = append(c.dropped, id)
		} else {
			c.record.Automatic = append(c.record.Automatic, id)
		}
	}
}
