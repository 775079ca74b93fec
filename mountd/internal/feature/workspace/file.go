// Package workspace joins a folder of the host to a guest: by a copy whose
// changes are synced back. It also clones and pushes git repositories there.
//
// The guest is hostile. The host's folder is reached only through fs/local, so
// nothing is read or written through a link or outside it, and its own path may
// have no link in it. No set-ID bit, device or owner comes from the guest, and
// all that it sends is bounded.
package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"syscall"
	"time"

	"harness/fs"
)

// A version is what a sync compares. The zero version is an absent file.
type version struct {
	Mode uint32
	Size int64             // of a regular file; 0 for git's index
	Sum  [sha256.Size]byte // of the content or the link's target
}

func (v version) exists() bool    { return v.Mode != 0 }
func (v version) isFolder() bool  { return v.Mode&syscall.S_IFMT == syscall.S_IFDIR }
func (v version) isLink() bool    { return v.Mode&syscall.S_IFMT == syscall.S_IFLNK }
func (v version) isRegular() bool { return v.Mode&syscall.S_IFMT == syscall.S_IFREG }
func (v version) perm() uint32    { return v.Mode & 0o777 }

// A stamp changes whenever its file does. The zero stamp vouches for nothing.
type stamp struct {
	Ino          uint64
	Mtime, Ctime int64
}

func stampOf(attr fs.Attr) stamp {
	return stamp{attr.Ino, attr.Mtime.UnixNano(), attr.Ctime.UnixNano()}
}

// clockTick is the most that a filesystem may round times by.
const clockTick = 2 * time.Second

// A file is one name, as it was seen on one side. The zero file is absent.
type file struct {
	path string
	node fs.Node
	attr fs.Attr
	version
	length int64 // of a regular file, when it was found
	summed bool
	// stamp is zero for a file so new that another write might not show in its times.
	stamp stamp
}

func newFile(path string, node fs.Node, attr fs.Attr) *file {
	f := &file{path: path, node: node, attr: attr}
	// Owners keep the access that the next sync needs.
	f.Mode = attr.Type() | attr.Mode&0o777
	switch {
	case f.isFolder():
		f.Mode |= 0o700
		return f
	case f.isRegular():
		f.Mode |= 0o400
		f.length = attr.Size
		if !f.isGitIndex() {
			f.Size = attr.Size
		}
	case f.isLink():
		f.Mode |= 0o777
	}
	if time.Since(attr.Mtime).Abs() > clockTick {
		f.stamp = stampOf(attr)
	}
	return f
}

// recall takes the sum from an earlier visit, if the file is untouched since.
func (f *file) recall(known version, then stamp) {
	if then != (stamp{}) && then == f.stamp && known.Mode == f.Mode && known.Size == f.Size {
		f.Sum, f.summed = known.Sum, true
	}
}

// is reads the file only if nothing else tells it from v.
func (f *file) is(ctx context.Context, v version) (bool, error) {
	if f.Mode != v.Mode || f.Size != v.Size {
		return false, nil
	}
	err := f.sum(ctx)
	return f.version == v, err
}

func (f *file) equals(ctx context.Context, other *file) (bool, error) {
	if f.Mode != other.Mode || f.Size != other.Size {
		return false, nil
	}
	if err := other.sum(ctx); err != nil {
		return false, err
	}
	return f.is(ctx, other.version)
}

func (f *file) sum(ctx context.Context) (err error) {
	switch {
	case f.summed:
	case f.isLink():
		_, err = f.target(ctx)
	case f.isRegular():
		// One byte more shows that it has grown.
		err = f.read(ctx, io.Discard, f.length+1)
	}
	return err
}

// target returns where a link leads, and notes its sum.
func (f *file) target(ctx context.Context) (string, error) {
	link, err := as[fs.Link](f.node)
	if err != nil {
		return "", err
	}
	target, err := link.Readlink(ctx)
	f.Sum, f.summed = sha256.Sum256([]byte(target)), err == nil
	return target, err
}

// read sends w up to limit bytes, and notes the size and sum of what it sent.
func (f *file) read(ctx context.Context, w io.Writer, limit int64) error {
	opener, err := as[fs.File](f.node)
	if err != nil {
		return err
	}
	handle, err := opener.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer handle.Close()
	sum := sha256.New()
	var index []byte
	buffer := make([]byte, min(max(f.length, 4<<10), 1<<20)+1)
	var size int64
	for more := true; more && size < limit; {
		n, err := handle.Read(ctx, buffer, size)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		sum.Write(buffer[:n])
		if f.isGitIndex() && size <= maxGitIndex {
			index = append(index, buffer[:n]...)
		}
		size, more = size+int64(n), n == len(buffer)
	}
	sum.Sum(f.Sum[:0])
	f.summed = true
	if !f.isGitIndex() {
		f.Size = size
	} else if staged, ok := stagedSum(index); ok && size <= maxGitIndex {
		f.Sum = staged
	}
	return nil
}

// as returns a node or a handle as one of its optional interfaces.
func as[T, From any](value From) (T, error) {
	able, ok := any(value).(T)
	if !ok {
		return able, fs.Errorf(syscall.ENOTSUP, "the folder cannot be used as a workspace")
	}
	return able, nil
}
