package mirror

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"harness/mountd/internal/ignore"
)

// A scan compares the host's folder with what a family remembers. It costs one
// lstat for each file, and reads only those whose stamp has moved.
type scan struct {
	ledger *ledger
	family string
	host   *hostFolder
	filter *filter
	// first says that nothing is known yet, and leaves the sums to the copy.
	first bool

	started time.Time
	census  census
	group   *errgroup.Group

	mu      sync.Mutex
	edits   []edit            // sorted by path in the end
	fresh   map[string]record // all that differs from what is remembered, if only by its stamp
	leftOut []string          // a folder has a slash at its end
	files   int               // that are no folders
}

func (s *scan) run(ctx context.Context) error {
	s.started, s.fresh = time.Now(), map[string]record{}
	s.group, ctx = errgroup.WithContext(ctx)
	s.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	s.group.Go(func() error { return s.folder(ctx, ".") })
	err := s.group.Wait()
	slices.SortFunc(s.edits, func(a, b edit) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(s.leftOut)
	return err
}

func (s *scan) known(dir string) (children map[string]record, err error) {
	if s.first {
		return nil, nil
	}
	err = s.ledger.view(func(tx *bolt.Tx) error {
		children = familyIn(tx, s.family).children(dir)
		return nil
	})
	return children, err
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func (s *scan) folder(ctx context.Context, dir string) error {
	file, err := s.host.openFolder(dir)
	if isAbsent(err) && dir != "." {
		return nil // it went just now, as the next sync will find
	}
	if err != nil {
		return about(dir, err)
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	if err != nil {
		return about(dir, err)
	}
	known, err := s.known(dir)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	files, fd := 0, int(file.Fd())
	for _, name := range names {
		var st unix.Stat_t
		if err := unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return about(join(dir, name), err)
		}
		now := record{shape(st.Mode, st.Size), stampOf(&st, s.started)}
		if !now.exists() {
			continue
		}
		counts, err := s.entry(ctx, join(dir, name), known[name], now)
		if err != nil {
			return err
		}
		if counts && !now.isFolder() {
			files++
		}
		delete(known, name)
	}
	s.mu.Lock()
	s.files += files
	s.mu.Unlock()
	return s.gone(dir, known)
}

// entry reports whether the path is part of the workspace.
func (s *scan) entry(ctx context.Context, name string, was, now record) (bool, error) {
	if now.hasContent() && now.stamp != (stamp{}) && now.stamp == was.stamp && now.Mode == was.Mode && now.Size == was.Size {
		return true, s.census.add(name, now.Size)
	}
	if out, err := s.leavesOut(ctx, name, was, now); out || err != nil {
		return false, err
	}
	err := s.census.add(name, now.Size)
	if now.isFolder() {
		now.stamp = stamp{}
	} else if err == nil && !s.first {
		now.version, err = s.host.source(name, now.version).summed(ctx, now.version)
		if errors.Is(err, errChanged) {
			return false, nil // the next sync will find what became of it
		}
		err = about(name, err)
	}
	if err != nil {
		return false, err
	}
	s.found(name, was, now)
	visit := func() error { return s.folder(ctx, name) }
	switch {
	case now.isFolder() && !s.group.TryGo(visit):
		err = visit()
	case was.isFolder() && !now.isFolder():
		err = s.goneBelow(name)
	}
	return true, err
}

func (s *scan) leavesOut(ctx context.Context, name string, was, now record) (bool, error) {
	// A mount point looks absent from here.
	if (now.isFolder() || !was.exists()) && !s.host.has(name) {
		return true, nil
	}
	out, err := s.filter.hostExcludes(name, now.isFolder(), func() bool {
		if was.Mode != now.Mode || was.Size != now.Size {
			return was.isFolder() && now.isFolder()
		}
		v, err := s.host.source(name, now.version).summed(ctx, now.version)
		return err == nil && v == was.version
	})
	if out && !ignore.InGitFolder(name) {
		if now.isFolder() {
			name += "/"
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leftOut = append(s.leftOut, name)
	}
	return out, err
}

func (s *scan) found(name string, was, now record) {
	if was == now {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fresh[name] = now
	if was.version != now.version {
		s.edits = append(s.edits, edit{name, was.version, now.version})
	}
}

// gone takes the entries that a folder no longer has. Ignored ones are forgotten
// too, so that whatever is remembered has a folder above it.
func (s *scan) gone(dir string, missing map[string]record) error {
	for name, was := range missing {
		s.found(join(dir, name), was, record{})
		if was.isFolder() {
			if err := s.goneBelow(join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scan) goneBelow(dir string) error {
	known, err := s.known(dir)
	if err != nil {
		return err
	}
	return s.gone(dir, known)
}
