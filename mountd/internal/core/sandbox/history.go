package sandbox

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"harness/cas"
)

// A Branch is a name for a commit.
type Branch struct {
	Name string
	ID   cas.Hash
}

// Branches returns the branches, by name.
func (s *Sandbox) Branches() []Branch {
	s.mu.Lock()
	defer s.mu.Unlock()
	branches := make([]Branch, 0, len(s.refs))
	for name, id := range s.refs {
		branches = append(branches, Branch{name, id})
	}
	slices.SortFunc(branches, func(a, b Branch) int { return strings.Compare(a.Name, b.Name) })
	return branches
}

// Commits returns every commit that the sandbox keeps, newest first.
func (s *Sandbox) Commits() []*Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return newestFirst(maps.Values(s.commits))
}

func newestFirst(commits iter.Seq[*Commit]) []*Commit {
	return slices.SortedFunc(commits, func(a, b *Commit) int {
		return cmp.Or(b.Time.Compare(a.Time), bytes.Compare(a.ID[:], b.ID[:]))
	})
}

// Kept returns the commit of that ID, or nil if the sandbox does not keep it.
func (s *Sandbox) Kept(id cas.Hash) *Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commits[id]
}

// Automatic reports whether a checkout made the commit, so that it will expire.
func (s *Sandbox) Automatic(id cas.Hash) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.record.Automatic, id)
}

// history yields the commits from id back to the first, less the dropped ones.
func (s *Sandbox) history(id cas.Hash) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		for at := id; !at.IsZero(); {
			if commit := s.Kept(at); commit != nil {
				if !yield(commit, nil) {
					return
				}
				at = commit.Parent
				continue
			}
			dropped, err := s.host.Store.Commit(at)
			if err != nil {
				yield(nil, err)
				return
			}
			at = dropped.Parent
		}
	}
}

// Log returns the history of a commit, newest first.
func (s *Sandbox) Log(id cas.Hash) ([]*Commit, error) {
	var log []*Commit
	for commit, err := range s.history(id) {
		if err != nil {
			return nil, err
		}
		log = append(log, commit)
	}
	return log, nil
}

// Before returns the nearest ancestor that was not dropped, or nil.
func (s *Sandbox) Before(commit *Commit) (*Commit, error) {
	for parent, err := range s.history(commit.Parent) {
		return parent, err
	}
	return nil, nil
}

// Tip returns the commit that a branch points at, or zero if there is none.
func (s *Sandbox) Tip(branch string) cas.Hash {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refs[branch]
}
