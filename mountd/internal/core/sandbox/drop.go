package sandbox

import (
	"context"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
)

// Drop takes out of the history a commit that is neither head nor a branch's tip.
func (s *Sandbox) Drop(ctx context.Context, ref string) (commit *Commit, err error) {
	err = s.do(ctx, func(context.Context) (err error) {
		if commit, err = s.resolveOwn(ref); err != nil {
			return err
		}
		if commit.ID == s.record.Head {
			return fs.Errorf(syscall.EBUSY, "commit %s is head; check out another first", Short(commit.ID))
		}
		for _, branch := range s.Branches() {
			if branch.ID == commit.ID {
				return fs.Errorf(syscall.EBUSY, "commit %s is the tip of %s; move or delete that branch first", Short(commit.ID), branch.Name)
			}
		}
		return s.drop([]cas.Hash{commit.ID})
	})
	return commit, err
}

// Unreached returns the commits that no branch or head leads to, newest first.
func (s *Sandbox) Unreached() ([]*Commit, error) {
	s.changing.RLock()
	defer s.changing.RUnlock()
	reached := map[cas.Hash]bool{}
	for _, tip := range append(s.Branches(), Branch{ID: s.infoByState().Head}) {
		for commit, err := range s.history(tip.ID) {
			if err != nil {
				return nil, err
			}
			if reached[commit.ID] {
				break
			}
			reached[commit.ID] = true
		}
	}
	return slices.DeleteFunc(s.Commits(), func(commit *Commit) bool { return reached[commit.ID] }), nil
}

// Prune drops what Unreached returns, and returns that. It also deletes the
// commits that can't be read.
func (s *Sandbox) Prune(ctx context.Context) (commits []*Commit, err error) {
	err = s.do(ctx, func(context.Context) (err error) {
		if commits, err = s.Unreached(); err != nil {
			return err
		}
		ids := slices.Clone(s.unreadable)
		for _, commit := range commits {
			ids = append(ids, commit.ID)
		}
		err = s.drop(s.droppable(ids))
		commits = slices.DeleteFunc(commits, func(commit *Commit) bool { return s.commits[commit.ID] != nil })
		return err
	})
	return commits, err
}

func (s *Sandbox) drop(ids []cas.Hash) error {
	c := s.begin()
	defer c.close()
	c.dropped, c.asked = ids, true
	return c.apply()
}
