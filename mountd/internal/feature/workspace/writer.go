package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"

	"harness/fs"
	"harness/fs/local"
)

// A writer carries out a plan on the host. The host may go on changing, so each
// name is checked again just before it is replaced or removed.
type writer struct {
	transfer
	host *local.Root
	plan *plan

	mu     sync.Mutex
	agreed records // what differs from the base
	done   map[*step]bool
}

// newWriter refuses a plan that the host's disk has no room for.
func newWriter(ctx context.Context, host *local.Root, p *plan) (*writer, error) {
	disk, err := host.StatFS(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{host: host, plan: p, agreed: records{}, done: map[*step]bool{}}
	w.durable, w.full = true, errTooLarge()
	room := int64(maxBytes)
	if free := disk.AvailableBlocks * uint64(disk.BlockSize); disk.Blocks > 0 && free < maxBytes {
		room = int64(free - free/10)
		w.full = fs.Errorf(syscall.ENOSPC, "the workspace's changes would fill the host's disk, which has %d MiB free", free>>20)
	}
	w.room.Store(room)
	for _, s := range p.steps {
		if s.verdict != bring {
			continue
		}
		if room -= s.guest.length; room < 0 {
			return nil, w.full
		}
	}
	return w, nil
}

// apply leaves the verdict bring only on the steps that it has carried out.
func (w *writer) apply(ctx context.Context) error {
	var removals, folders, files []*step
	for _, s := range w.plan.steps {
		switch {
		case s.verdict == agree && s.host == nil:
			w.note(s, record{s.base.Version, s.base.Host, s.guest.stamp})
		case s.verdict == agree:
			w.note(s, record{s.guest.version, s.host.stamp, s.guest.stamp})
		case s.verdict != bring:
		case s.guest.isFolder():
			folders = append(folders, s)
		case s.guest.exists():
			files = append(files, s)
		}
		if s.verdict == bring && s.host.exists() && (!s.guest.exists() || s.guest.isFolder() != s.host.isFolder()) {
			removals = append(removals, s)
		}
	}
	slices.Reverse(removals)
	err := w.inOrder(ctx, removals, w.remove)
	if err == nil {
		err = w.inOrder(ctx, folders, w.makeFolder)
	}
	if err == nil {
		err = each(ctx, files, func(ctx context.Context, _ int, s *step) error { return w.run(ctx, s, w.replace) })
	}
	for _, s := range w.plan.steps {
		if s.verdict == bring && !w.done[s] {
			s.verdict = leave
		}
	}
	return err
}

// An action works on a name in dir, and says whether that was still as planned.
type action func(ctx context.Context, dir *file, s *step) (ok bool, err error)

func (w *writer) inOrder(ctx context.Context, steps []*step, act action) error {
	for _, s := range steps {
		if err := errors.Join(ctx.Err(), w.run(ctx, s, act)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) run(ctx context.Context, s *step, act action) error {
	if s.verdict != bring {
		return nil
	}
	dir, err := find(ctx, w.host, path.Dir(s.guest.path))
	ok := err == nil && dir.isFolder()
	if ok {
		ok, err = act(ctx, dir, s)
	}
	if err == nil && !ok {
		s.verdict = conflict
	}
	return about(s.guest.path, err)
}

func (w *writer) note(s *step, r record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.verdict == bring {
		w.done[s] = true
	}
	if r != s.base {
		w.agreed[s.guest.path] = r
	}
}

// cleared reports whether the step has removed what the host had.
func (w *writer) cleared(s *step) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.done[s]
}

// untouched reports whether the host's file is as the plan expects.
func (w *writer) untouched(ctx context.Context, s *step) (bool, error) {
	now, err := find(ctx, w.host, s.guest.path)
	switch {
	case err != nil:
		return false, err
	case w.cleared(s):
		return !now.exists(), nil
	case now.isFolder() || !now.exists():
		return now.Mode == s.host.Mode, nil
	}
	// Equal content is enough: replacing another name of a file moves its stamp.
	now.recall(s.host.version, s.host.stamp)
	return now.is(ctx, s.host.version)
}

func (w *writer) remove(ctx context.Context, dir *file, s *step) (bool, error) {
	if ok, err := w.untouched(ctx, s); !ok || err != nil {
		return false, err
	}
	switch err := remove(ctx, dir.node, path.Base(s.host.path), s.host.isFolder()); {
	case errors.Is(err, syscall.ENOTEMPTY):
		s.spare()
	case err != nil:
		return false, err
	default:
		w.note(s, record{})
	}
	return true, nil
}

func (w *writer) makeFolder(ctx context.Context, dir *file, s *step) (bool, error) {
	ok, err := w.untouched(ctx, s)
	if !ok || err != nil {
		return false, err
	}
	if s.host.isFolder() {
		err = change(ctx, s.host.node, fs.Change{Perm: new(s.host.attr.Mode&0o7000 | s.guest.perm())})
	} else {
		err = w.create(ctx, dir, path.Base(s.guest.path), s)
	}
	if err == nil {
		w.note(s, record{Version: s.guest.version})
	}
	return true, err
}

// replace writes beside the name and renames, so nobody sees half a file.
func (w *writer) replace(ctx context.Context, dir *file, s *step) (bool, error) {
	partial := ".harness-" + rand.Text()
	defer func() { _ = remove(ctx, dir.node, partial, false) }()
	if err := w.create(ctx, dir, partial, s); err != nil {
		return false, err
	}
	if ok, err := w.untouched(ctx, s); !ok || err != nil {
		return false, err
	}
	name := path.Base(s.guest.path)
	if err := dir.node.(fs.Renamer).Rename(ctx, partial, dir.node, name); err != nil {
		return false, err
	}
	agreed := record{Version: s.guest.version, Guest: s.guest.stamp}
	// Without a stamp the file is merely read again.
	if node, _, err := dir.node.(fs.Dir).Lookup(ctx, name); err == nil {
		agreed.Host, _ = stampCopy(ctx, node, s.guest)
	}
	w.note(s, agreed)
	return true, nil
}

// create makes the guest's file in dir. Root gives it to the owner of what it
// replaces, or else of the folder, who could not change it otherwise.
func (w *writer) create(ctx context.Context, dir *file, name string, s *step) error {
	node, err := w.put(ctx, dir.node, name, s.guest)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := s.host.attr
	if !s.host.exists() {
		if owner, err = dir.node.Stat(ctx); err != nil {
			return err
		}
	}
	// Some filesystems have no owners.
	_ = change(ctx, node, fs.Change{UID: &owner.UID, GID: &owner.GID})
	return nil
}
