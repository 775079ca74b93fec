package mirror

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
)

// An Undo asks to take back the last sync that wrote to a folder.
type Undo struct {
	Folder  string
	Sandbox string // by name; "" for any
	ID      string // if set, it decides in place of the name, which the sandbox did not always have
	Redo    bool   // take back the last undo instead
	DryRun  bool
	Force   bool // though the user has changed the same lines since, or the branch
}

func (u Undo) covers(r receipt) bool {
	if u.ID != "" {
		return r.By == u.ID
	}
	return u.Sandbox == "" || r.Name == u.Sandbox
}

// Undone says what an undo did, and whose sync it took back.
type Undone struct {
	Result
	Sandbox string
	Time    time.Time
}

// Undo keeps what the user has done to the files since. If that is not possible,
// it changes nothing. The guest is not touched, so its next sync brings the same again.
func (all *Ledgers) Undo(ctx context.Context, u Undo) (Undone, error) {
	at, err := all.visit(ctx, u.Folder)
	if err != nil {
		return Undone{}, err
	}
	defer at.close()
	key, r, err := at.lastReceipt(u)
	if err != nil {
		return Undone{}, err
	}
	filter, err := at.newFilter(ctx, at.project, nil)
	if err != nil {
		return Undone{}, err
	}
	p, err := at.planUndo(ctx, r, filter, u.Force)
	if err != nil {
		return Undone{}, err
	}
	done := Undone{p.result(), r.Name, r.Time}
	done.Guest = nil
	if !u.Force {
		done.Refusal = at.checkBranch(r.Branch)
	}
	if len(done.Conflicts) > 0 && done.Refusal == nil {
		done.Refusal = fs.Errorf(syscall.EBUSY, "nothing was put back, since these have changed again: %s; give -f to replace them too", List(done.Conflicts))
	}
	switch {
	case u.DryRun:
		return done, nil
	case done.Refusal != nil:
		return Undone{}, done.Refusal
	}
	r.Edits, r.Stack, r.Reverses, r.Branch = p.hostEdits(), otherStack(r.Stack), key, at.project.branch()
	if len(r.Edits) == 0 {
		return done, at.settle(at.host, r, nil)
	}
	if err := errors.Join(at.guardUndo(ctx, filter, r, p), p.stash(ctx)); err != nil {
		return Undone{}, err
	}
	r.Author = Author{By: r.By, Undoes: true, Overruled: r.Overruled, Reopens: !u.Redo}
	made, err := at.writeHost(ctx, r, p.content)
	done.Host = changesOf(made)
	if err == nil {
		done.Conflicts = missed(r.Edits, made)
	}
	return done, err
}

// guardUndo finds what the rules ignore, before an undo changes them.
func (at *site) guardUndo(ctx context.Context, filter *filter, r receipt, p *plan) error {
	if !slices.ContainsFunc(r.Edits, func(e edit) bool { return isRuleFile(e.Path) }) {
		return nil
	}
	s := &scan{ledger: at.ledger, family: r.Family, host: at.host, filter: filter}
	err := at.view(func(tx *bolt.Tx) error {
		s.first = familyIn(tx, r.Family) == nil
		return nil
	})
	if err == nil {
		err = s.run(ctx)
	}
	if err != nil {
		return err
	}
	return at.guardRules(ctx, s, r.Edits, p.content)
}

func (l *ledger) lastReceipt(u Undo) (key string, r receipt, err error) {
	stack, what := undoBucket, "sync to undo"
	if u.Redo {
		stack, what = redoBucket, "undo to take back"
	}
	err = l.view(func(tx *bolt.Tx) error {
		c := tx.Bucket([]byte(stack)).Cursor()
		for k, value := c.Last(); k != nil; k, value = c.Prev() {
			r = receipt{}
			if err := decode(value, &r); err != nil || u.covers(r) {
				key = string(k)
				return err
			}
		}
		return fs.Errorf(syscall.ENOENT, "%q has no %s from the last %d days", u.Folder, what, keptDays)
	})
	return key, r, err
}

// planUndo plans a sync with a guest that has the files as they were before the receipt.
func (at *site) planUndo(ctx context.Context, r receipt, filter *filter, force bool) (*plan, error) {
	p := at.newPlan(Neither)
	if force {
		p.winner = GuestSide
	}
	edits, listed := slices.Clone(r.Edits), map[string]bool{".": true}
	for _, e := range edits {
		listed[e.Path] = true
	}
	for _, e := range r.Edits {
		for dir := path.Dir(e.Path); !listed[dir]; dir = path.Dir(dir) {
			edits, listed[dir] = append(edits, edit{dir, plainFolder(), plainFolder()}), true
		}
	}
	for _, e := range edits {
		now, err := at.host.version(ctx, e.Path)
		if err == nil {
			// This makes the project read the settings of the repositories on the way.
			_, err = filter.current.Excludes(e.Path, now.isFolder())
		}
		if err != nil {
			return nil, about(e.Path, err)
		}
		p.byPath[e.Path] = &step{path: e.Path, host: now, guest: e.From, fromGuest: at.objects.source(e.From),
			since: []loggedEdit{{edit: edit{e.Path, e.To, now}, replayed: true}}}
	}
	if err := p.decide(ctx); err != nil {
		return nil, err
	}
	return p, p.spareFolders(p.hostSide())
}

// LastFolder returns the folder that a sandbox of that name last wrote to, or "".
func (all *Ledgers) LastFolder(sandbox string) (folder string) {
	var newest time.Time
	dirs, _ := os.ReadDir(all.dir)
	for _, dir := range dirs {
		info, err := os.Stat(filepath.Join(all.dir, dir.Name(), namePrefix+sandbox))
		if err != nil || info.ModTime().Before(newest) {
			continue
		}
		if name, err := os.ReadFile(filepath.Join(all.dir, dir.Name(), folderFile)); err == nil {
			folder, newest = string(name), info.ModTime()
		}
	}
	return folder
}

// FolderAround returns the nearest folder at or above dir that has a ledger, or "".
func (all *Ledgers) FolderAround(dir string) string {
	for ; dir != "/" && dir != "."; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(all.dirOf(dir), folderFile)); err == nil {
			return dir
		}
	}
	return ""
}
