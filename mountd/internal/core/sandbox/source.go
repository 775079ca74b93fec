package sandbox

import (
	"context"
	"encoding/json"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
)

// maxWholeSources bounds the sources that forks add between two commits.
const maxWholeSources = 1000

// A Source is a commit, other than the parent, whose files a disk has taken
// in: one that was merged, or the instant at which a fork was made. A sandbox
// gathers them until its next commit, as git does in MERGE_HEAD.
type Source struct {
	ID cas.Hash `json:"id"`
	// Part says which files, in the words of whoever added it. It is empty for all.
	Part json.RawMessage `json:"part,omitempty"`
}

// Sources returns what the commit's disk has taken in since its parent.
func (c *Commit) Sources() []Source { return c.snapshot.Sources }

// AddSource durably notes that the disk has taken in a commit's files. It
// returns ESTALE unless the sandbox is still at that Info.Generation.
func (s *Sandbox) AddSource(ctx context.Context, source Source, generation uint64) error {
	return s.do(ctx, func(context.Context) error {
		s.noticeCrash()
		if s.generation != generation {
			return s.errReplaced()
		}
		return s.update(func(r *record) { r.addSource(source) })
	})
}

func (s *Sandbox) errReplaced() error {
	return fs.Errorf(syscall.ESTALE, "%s was checked out or restarted meanwhile; try again", s.Name())
}

// addSource leaves the old list as it is, since snapshots share it.
func (r *record) addSource(source Source) {
	r.Sources = append(slices.Clone(r.Sources), source)
	var whole []int
	for i, each := range r.Sources {
		if len(each.Part) == 0 {
			whole = append(whole, i)
		}
	}
	if len(whole) > maxWholeSources {
		r.Sources = slices.Delete(r.Sources, whole[0], whole[0]+1)
	}
}
