package mirror

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	maxFiles     = 500_000
	maxDepth     = 128
	maxPath      = 4000
	maxPathBytes = 128 << 20 // of all paths together
	maxBytes     = 64 << 30  // of all files together

	// workers hides the time that each call to a guest takes.
	workers = 16
)

// A census holds one side to the limits.
type census struct{ files, pathBytes, bytes atomic.Int64 }

func (c *census) add(name string, size int64) error {
	const advice = "remove some, or name them in a .harnessignore"
	switch {
	case len(name) > maxPath || strings.Count(name, "/") >= maxDepth:
		return about(name, fs.Errorf(syscall.EFBIG, "a path has at most %d levels and %d bytes; move it, or name it in a .harnessignore", maxDepth, maxPath))
	case c.files.Add(1) > maxFiles || c.pathBytes.Add(int64(len(name))) > maxPathBytes:
		return fs.Errorf(syscall.EFBIG, "a workspace holds at most %d files, with %d MiB of paths; %s", maxFiles, maxPathBytes>>20, advice)
	case size < 0 || size > maxBytes || c.bytes.Add(size) > maxBytes:
		return about(name, fs.Errorf(syscall.EFBIG, "a workspace holds at most %d GiB of files; %s", maxBytes>>30, advice))
	}
	return nil
}

// room is how much may still be written to a disk of the host. A guest can fill
// nine tenths of what is free, and no more.
type room struct {
	disk unix.Fsid
	left atomic.Int64
	full error
}

func roomOn(disk *os.File) (*room, error) {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(disk.Fd()), &st); err != nil {
		return nil, err
	}
	free := int64(st.Bavail) * st.Bsize
	if st.Blocks == 0 { // some filesystems do not say
		free = 2 * maxBytes
	}
	r := &room{disk: st.Fsid, full: fs.Errorf(syscall.ENOSPC, "the sync would fill the disk of %s, which has %d MiB free", disk.Name(), free>>20)}
	r.left.Store(free - free/10)
	return r, nil
}

// A rationedFile takes what is written to it from a room.
type rationedFile struct {
	*os.File
	room *room
}

func (f rationedFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.room.left.Add(-int64(len(p))) < 0 {
		return 0, f.room.full
	}
	return f.File.WriteAt(p, offset)
}

// fill gives a new file v's content, with holes for its zeros.
func (f rationedFile) fill(ctx context.Context, v version, from source) error {
	if err := from.verified(ctx, v, sparsely(f)); err != nil || v.isLink() {
		return err
	}
	return f.Truncate(v.Size)
}

// each works on the items concurrently, until the first error.
func each[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := work(ctx, items[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// about names the file that an error concerns.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300q in the workspace: %w", name, err)
}
