// Package archive carries files between a tar stream and a guest's tree, with
// their modes, times and link targets. Paths mean what they mean in the guest:
// no link or name leads out of the tree that is given. They start at its root.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/internal/place"
)

const (
	permissions = 0o7777
	bufferSize  = 1 << 20
)

// A Source is a file or a folder to be packed.
type Source struct {
	top *place.Place
	// Live is for a running guest. Below the top, its /dev is then packed empty,
	// as is any folder whose listing gives EREMOTE, such as /proc.
	Live bool
}

// Find looks for a source. A link in last place is itself the source.
func Find(ctx context.Context, root fs.Dir, name string) (Source, error) {
	top, err := place.Find(ctx, root, name, false)
	return Source{top: top}, err
}

// Pack writes an archive whose first entry is called name. Sockets are left
// out, and each name of a hard-linked file gets a copy. After an error the
// archive is broken, so that no reader takes it for whole.
func (s Source) Pack(ctx context.Context, w io.Writer, name string) error {
	return packer{archive: tar.NewWriter(w), buffer: make([]byte, bufferSize), source: s}.pack(ctx, w, s.top, name)
}

func (p packer) pack(ctx context.Context, w io.Writer, top *place.Place, name string) error {
	err := p.add(ctx, top, name)
	if err == nil {
		return p.archive.Close()
	}
	if p.archive.Flush() == nil {
		_, _ = io.WriteString(w, strings.Repeat("!", 512))
	}
	return err
}

type packer struct {
	archive *tar.Writer
	buffer  []byte
	source  Source
	linked  map[uint64]string // the first name of each inode; nil except in PackRoot
}

func (p packer) add(ctx context.Context, at *place.Place, name string) (err error) {
	header := &tar.Header{Name: name, Format: tar.FormatPAX, Mode: int64(at.Attr.Mode & permissions),
		Uid: int(at.Attr.UID), Gid: int(at.Attr.GID), ModTime: at.Attr.Mtime, AccessTime: at.Attr.Atime}
	if p.linked != nil {
		if err := p.describeFully(ctx, at, header); err != nil {
			return place.About(at.Path, err)
		}
		if header.Typeflag == tar.TypeLink {
			return p.archive.WriteHeader(header)
		}
	}
	switch at.Attr.Type() {
	case syscall.S_IFDIR:
		return p.addFolder(ctx, at, header)
	case syscall.S_IFREG:
		return place.About(at.Path, p.addFile(ctx, at, header))
	case syscall.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = at.Target(ctx)
		if p.linked != nil && isInitsHostname(at.Path, header.Linkname) {
			return nil
		}
	case syscall.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case syscall.S_IFCHR, syscall.S_IFBLK:
		if header.Typeflag = tar.TypeChar; at.Attr.Type() == syscall.S_IFBLK {
			header.Typeflag = tar.TypeBlock
		}
		header.Devmajor, header.Devminor = int64(unix.Major(at.Attr.Rdev)), int64(unix.Minor(at.Attr.Rdev))
	default:
		return nil
	}
	if err == nil {
		err = p.archive.WriteHeader(header)
	}
	return place.About(at.Path, err)
}

func (p packer) addFolder(ctx context.Context, at *place.Place, header *tar.Header) error {
	dir, err := place.As[fs.Dir](at.Node)
	if err != nil {
		return place.About(at.Path, err)
	}
	entries, err := dir.List(ctx)
	if p.source.Live && at != p.source.top && isSystems(at.Path, err) {
		entries, err = nil, nil
	}
	if header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"; err == nil {
		err = p.archive.WriteHeader(header)
	}
	if err != nil {
		return place.About(at.Path, err)
	}
	slices.SortFunc(entries, func(a, b fs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, entry := range entries {
		child, err := at.Child(ctx, entry.Name)
		if fs.Errno(err) == syscall.ENOENT {
			continue // a live guest removed it just now
		}
		if err != nil {
			return place.About(at.Path+"/"+entry.Name, err)
		}
		if err := p.add(ctx, child, header.Name+entry.Name); err != nil {
			return err
		}
	}
	return nil
}

// isSystems reports whether a folder, whose use has given err, is one that a guest's kernel fills.
func isSystems(path string, err error) bool { return path == "/dev" || errors.Is(err, syscall.EREMOTE) }

func (p packer) addFile(ctx context.Context, at *place.Place, header *tar.Header) error {
	return at.Read(ctx, func(content io.Reader) error {
		header.Typeflag, header.Size = tar.TypeReg, at.Attr.Size
		if err := p.archive.WriteHeader(header); err != nil {
			return err
		}
		n, err := io.CopyBuffer(p.archive, io.LimitReader(content, header.Size), p.buffer)
		if err == nil && n < header.Size {
			return fs.Errorf(syscall.ESTALE, "it shrank while it was read; copy it again, or from a commit")
		}
		return err
	})
}
