package cas

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"harness/cas/internal/durable"
	"harness/cas/internal/index"
)

// A repair builds the index in one folder, renames that when it is whole, and
// then moves its files into place. So only the last step must be finished
// after a kill.
const (
	rebuildingFolder = "rebuilding"
	rebuiltFolder    = "rebuilt"
	asidePrefix      = "damaged-"
)

// RepairOptions tell Repair what only the store's owner knows.
type RepairOptions struct {
	// Offered reports whether a clone can still fetch a chunk. It may be nil.
	Offered func(Object) bool
	// Review sees the outcome before the store takes it on, and returns the names of
	// repos to delete. So what it does is done, even if the repair is killed. It may be nil.
	Review func(Repaired) (unwanted []string, err error)
}

// Repaired says what a repair found, and what it could not save.
type Repaired struct {
	// Fault is why the store could not be opened, or nil.
	Fault error
	// Aside is the folder that has the old index and journal, if they were kept.
	// Review does not see it.
	Aside string
	// Doubtful says that both of those were damaged. Repos may then be as they
	// were earlier, and the newest may be gone.
	Doubtful bool
	Repos    []Repo
	Losses   []Loss
}

// A Loss is a tree that lacks some of its data, or a commit whose record is gone.
// The former stays in its repo, and storing the same content again heals it.
type Loss struct {
	Repo   string
	Commit Hash   // zero if the tree belongs to the repo's state
	Tree   string // its name in the commit
	Root   Root   // zero if the record is gone
	Bytes  int64  // at most this much of the tree is lost
}

// Repair builds the index of a closed store anew, from its packs and its journal.
// It changes no pack. If it is killed, the store either is as it was or asks for
// another repair.
func Repair(ctx context.Context, dir string, options RepairOptions) (r Repaired, err error) {
	unlock, err := lockFolder(dir)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	in, err := inspect(dir)
	if err != nil {
		return r, err
	}
	r.Fault = in.fault
	aside := filepath.Join(dir, asidePrefix+time.Now().UTC().Format("20060102-150405.000"))
	if exists(filepath.Join(dir, rebuiltFolder)) {
		if err := install(dir, aside); err != nil {
			return r, err
		}
		r.Aside, aside = aside, aside+"-again"
		if in, err = inspect(dir); err != nil {
			return r, err
		}
	}

	salvaged := in.index.Salvage()
	r.Doubtful = salvaged.Doubtful
	draft := filepath.Join(dir, rebuildingFolder)
	if err := os.RemoveAll(draft); err != nil {
		return r, err
	}
	if err := r.rebuild(ctx, dir, draft, salvaged.Changes, options); err != nil {
		return r, errors.Join(err, os.RemoveAll(draft))
	}
	if err := in.stamp(); err != nil {
		return r, err
	}
	if err := renameDurably(draft, filepath.Join(dir, rebuiltFolder)); err != nil {
		return r, err
	}
	if err := install(dir, aside); err != nil {
		return r, err
	}
	if in.fault == nil && (len(r.Losses) == 0 || r.Aside != "") {
		return r, os.RemoveAll(aside)
	}
	if exists(aside) {
		r.Aside = aside
	}
	return r, nil
}

// install goes on from wherever it was interrupted.
func install(dir, aside string) error {
	rebuilt := filepath.Join(dir, rebuiltFolder)
	for _, name := range []string{index.Folder, index.JournalFile, index.RosterFile} {
		old := filepath.Join(dir, name)
		if !exists(filepath.Join(rebuilt, name)) {
			continue
		}
		if exists(old) {
			if err := errors.Join(durable.MkdirAll(aside), renameDurably(old, filepath.Join(aside, name))); err != nil {
				return err
			}
		}
		if err := renameDurably(filepath.Join(rebuilt, name), old); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(rebuilt), durable.SyncDir(dir))
}

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(filepath.Dir(to)), durable.SyncDir(filepath.Dir(from)))
}
