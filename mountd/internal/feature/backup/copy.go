package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
)

// homeMargin is what a backup leaves free on the disk of its own home.
const homeMargin = 256 << 20

func (t *target) staging(name string) string { return filepath.Join(t.dir, stagingFolder, name) }

// isCopiedAt goes by size and time. A copy is given its file's time only once it is durable.
func (f file) isCopiedAt(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && f.settled && info.Mode().IsRegular() && info.Size() == f.info.Size() && info.ModTime().Equal(f.info.ModTime())
}

// stage copies what has changed, but not what an interrupted backup has copied already.
func (t *target) stage(ctx context.Context, files []file, frozen *cas.Frozen) error {
	var overlays, others []file
	for _, f := range files {
		if f.info.IsDir() {
			continue
		}
		t.result.Size += f.allocated()
		needed := !f.isCopiedAt(filepath.Join(t.dir, f.name))
		if needed {
			t.staged = append(t.staged, f.name)
			needed = !f.isCopiedAt(t.staging(f.name))
		}
		switch {
		case needed && f.isOverlay:
			overlays = append(overlays, f)
		case needed:
			others = append(others, f)
		case f.isOverlay:
			frozen.SkipOverlay(f.path)
		}
		if needed {
			t.result.Copied += f.allocated()
		}
	}
	if err := t.checkRoom(t.result.Copied); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	// Overlays go first, since until then each write to one costs another.
	for _, f := range slices.Concat(overlays, others) {
		group.Go(func() error {
			if err := t.copy(ctx, f, frozen); err != nil {
				return fmt.Errorf("copying %s to %s: %w", f.name, t.dir, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *target) checkRoom(need int64) error {
	var disk syscall.Statfs_t
	var target, home syscall.Stat_t
	if err := errors.Join(syscall.Statfs(t.dir, &disk), syscall.Stat(t.dir, &target), syscall.Stat(t.home, &home)); err != nil {
		return err
	}
	if target.Dev == home.Dev {
		need += homeMargin
	}
	// A filesystem without a limit reports no blocks at all.
	if free := int64(disk.Bavail) * disk.Bsize; free < need && disk.Blocks != 0 {
		return fs.Errorf(syscall.ENOSPC, "the disk that holds %s has %d MiB free, and the backup needs %d; free some space", t.dir, free>>20, need>>20+1)
	}
	return nil
}

func (t *target) copy(ctx context.Context, f file, frozen *cas.Frozen) error {
	path := t.staging(f.name)
	if err := errors.Join(ctx.Err(), os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600|f.info.Mode()&0o100)
	if err != nil {
		return err
	}
	if f.isOverlay {
		err = frozen.CopyOverlay(ctx, f.path, to)
	} else {
		err = f.copyTo(to)
	}
	if err := errors.Join(err, to.Sync(), to.Close()); err != nil {
		return err
	}
	modified := f.info.ModTime()
	if !f.settled {
		modified = modified.Add(-time.Second) // so the next backup copies it again
	}
	return os.Chtimes(path, time.Time{}, modified)
}

// install turns the last backup into the new one. Meanwhile it is neither.
func (t *target) install(files []file) error {
	isFolder := make(map[string]bool, len(files))
	var names []string
	for _, f := range files {
		if isFolder[f.name] = f.info.IsDir(); filepath.Dir(f.name) == "." {
			names = append(names, f.name)
		}
	}
	ours, err := t.ownNames(names)
	if err != nil {
		return err
	}
	t.last = mark{Home: t.homeID, State: unfinished, Names: ours, Writer: t.writer}
	if err := t.last.write(t.dir); err != nil {
		return err
	}
	changed := map[string]bool{}
	if err := t.prune(".", isFolder, changed); err != nil {
		return err
	}
	for _, f := range files {
		if !f.info.IsDir() {
			continue
		}
		if err := os.Mkdir(filepath.Join(t.dir, f.name), 0o700); err == nil {
			changed[filepath.Dir(f.name)] = true
		} else if !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	for _, name := range t.staged {
		if err := os.Rename(t.staging(name), filepath.Join(t.dir, name)); err != nil {
			return err
		}
		changed[filepath.Dir(name)] = true
	}
	for name := range changed {
		if err := atomicfile.SyncFolder(filepath.Join(t.dir, name)); err != nil {
			return err
		}
	}
	if err := (mark{Home: t.homeID, State: whole, Names: names, Writer: t.writer, Serial: rand.Text()}).write(t.dir); err != nil {
		return err
	}
	return os.RemoveAll(t.staging(""))
}

// ownNames returns those at the top of the folder that this backup may replace or delete.
func (t *target) ownNames(wanted []string) ([]string, error) {
	names := slices.Concat(t.last.Names, wanted)
	if t.last.State == opened { // Its daemon may have made any of them.
		entries, err := os.ReadDir(t.dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !slices.Contains([]string{lockFile, markFile, stagingFolder, "lost+found"}, entry.Name()) {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// prune deletes from a folder of the backup what the home no longer has.
func (t *target) prune(folder string, isFolder, changed map[string]bool) error {
	entries, err := os.ReadDir(filepath.Join(t.dir, folder))
	for i := 0; i < len(entries) && err == nil; i++ {
		name := filepath.Join(folder, entries[i].Name())
		switch wantFolder, wanted := isFolder[name]; {
		case folder == "." && !slices.Contains(t.last.Names, name):
		case !wanted || wantFolder != entries[i].IsDir():
			changed[folder] = true
			err = os.RemoveAll(filepath.Join(t.dir, name))
		case wantFolder:
			err = t.prune(name, isFolder, changed)
		}
	}
	return err
}
