// Package image makes what a guest boots: Debian's cloud kernel, an initramfs
// around the guest's init, and ext4 root disks.
//
// The kernel and the built-in images come from signed Debian packages, fetched
// by the host's apt. Other images come from registries, archives and folders,
// which are not trusted: none can read or write the host's files. Nothing needs
// root. Results are kept in a cache folder that any number of processes may
// share: an entry is either whole or absent, is built by one process at a time,
// and never changes afterwards.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"harness/fs"
)

// Cache is a folder of kernels and images, which are built on first use.
type Cache struct {
	// Dir is the folder. Empty means DefaultDir.
	Dir string
	// Init is the path of harness-guest. Empty means the one beside the
	// running executable, or else the one on PATH.
	Init string
	// Progress, if not nil, gets a line for each step of a build.
	Progress io.Writer
	// Memo, if not nil, makes repeated calls of Kernel quick.
	Memo *Memo
}

// DefaultDir returns $HARNESS_CACHE, or else harness in the user's cache folder.
func DefaultDir() (string, error) {
	if dir := os.Getenv("HARNESS_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fs.Errorf(syscall.ENOENT, "there is no cache folder (%v): set HARNESS_CACHE", err)
	}
	return filepath.Join(dir, "harness"), nil
}

// format is part of each entry's name. Raising it would hide the kernels that
// stored commits run, so a recipe that changes gets an entry of a new name.
const format = 2

const recordName = "entry.json"

// An entry is one folder of the cache.
type entry struct {
	name     string
	dir      string
	access   os.FileMode // of the folder
	progress io.Writer
}

// A record describes an entry's files.
type record struct {
	Digest  string   `json:"digest"`
	Version string   `json:"version,omitempty"`
	Size    int64    `json:"size,omitempty"`
	Env     []string `json:"env,omitempty"`
	WorkDir string   `json:"workdir,omitempty"`
	// User is nil if the image has no configuration, or the entry is from before it was kept.
	User *string `json:"user,omitempty"`
}

// A build is one attempt at making an entry.
type build struct {
	entry
	out     string // becomes the entry
	scratch string // is thrown away
	started time.Time
}

func (c Cache) entry(name string) (entry, error) {
	root, err := filepath.Abs(c.Dir)
	if c.Dir == "" {
		root, err = DefaultDir()
	}
	dir := filepath.Join(root, fmt.Sprintf("%s-v%d", name, format))
	return entry{name: name, dir: dir, access: 0o755, progress: c.Progress}, err
}

func (e entry) read() (record, error) {
	var rec record
	text, err := os.ReadFile(filepath.Join(e.dir, recordName))
	if err != nil {
		return rec, err
	}
	if err := json.Unmarshal(text, &rec); err != nil || rec.Digest == "" {
		return rec, fs.Errorf(syscall.EIO, "the cached %s is damaged: remove %s and run harness setup", e.name, e.dir)
	}
	return rec, nil
}

// ensure returns the entry's record, calling fill first if there is none.
func (e entry) ensure(ctx context.Context, fill func(context.Context, *build) (record, error)) (record, error) {
	if rec, err := e.read(); !errors.Is(err, os.ErrNotExist) {
		return rec, err
	}
	b := &build{entry: e, started: time.Now()}
	unlock, err := lock(ctx, e.dir+".lock", func() { b.step("waiting for another build") })
	if err != nil {
		return record{}, err
	}
	defer unlock()
	if rec, err := e.read(); !errors.Is(err, os.ErrNotExist) {
		return rec, err
	}
	rec, err := b.run(ctx, fill)
	if err != nil {
		return record{}, fmt.Errorf("building %s: %w", e.name, err)
	}
	b.step("ready")
	return rec, nil
}

func (b *build) run(ctx context.Context, fill func(context.Context, *build) (record, error)) (record, error) {
	// Each attempt has a folder of its own, because the children of a killed
	// one may still be writing to theirs.
	attempts := b.dir + ".build"
	_ = os.RemoveAll(attempts)
	defer os.RemoveAll(attempts)
	if err := os.MkdirAll(attempts, 0o700); err != nil {
		return record{}, err
	}
	var err error
	if b.scratch, err = os.MkdirTemp(attempts, ""); err != nil {
		return record{}, err
	}
	// A setgid bit inherited from the cache's folder would spread into images.
	if err := os.Chmod(b.scratch, 0o700); err != nil {
		return record{}, err
	}
	b.out = filepath.Join(b.scratch, "out")
	if err := os.Mkdir(b.out, 0o755); err != nil {
		return record{}, err
	}
	rec, err := fill(ctx, b)
	if err != nil {
		return record{}, err
	}
	return rec, b.publish(rec)
}

// publish makes the files durable before the rename makes them visible.
func (b *build) publish(rec record) error {
	text, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.out, recordName), text, 0o644); err != nil {
		return err
	}
	err = filepath.WalkDir(b.out, func(path string, file os.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir():
			return seal(path, 0o755)
		}
		return seal(path, 0o644)
	})
	if err != nil {
		return err
	}
	if err := os.Chmod(b.out, b.access); err != nil {
		return err
	}
	// A folder without a record is what an interrupted rm -r leaves.
	if err := os.RemoveAll(b.dir); err != nil {
		return err
	}
	return os.Rename(b.out, b.dir)
}

func (b *build) step(what string) {
	if b.progress != nil {
		fmt.Fprintf(b.progress, "%s: %s (%.0fs)\n", b.name, what, time.Since(b.started).Seconds())
	}
}

// lock takes the file lock at path, calling waiting once if somebody has it.
func lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	file := flock.New(path, flock.SetPermissions(0o644))
	locked := false
	if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
		locked, err = file.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to the cache (%w): set HARNESS_CACHE to a folder of yours", err)
	}
	if !locked {
		waiting()
		if _, err := file.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return func() { _ = file.Unlock() }, nil
}

// seal syncs a file and sets its mode whatever the umask, since a VMM may run
// under a user ID of its own.
func seal(path string, mode os.FileMode) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return errors.Join(f.Chmod(mode), f.Sync())
}
