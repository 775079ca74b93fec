package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	permissions = 0o7777
	bufferSize  = 1 << 20
)

// A Source is a file or a folder to be packed.
type Source struct {
	top *place
	// Live is for a running guest. Below the top, its /dev is then packed empty,
	// as is any folder whose listing gives EREMOTE, such as /proc.
	Live bool
}

// Find looks for a source. A link in last place is itself the source.
func Find(ctx context.Context, root fs.Dir, name string) (Source, error) {
	top, err := find(ctx, root, name, false)
	return Source{top: top}, err
}

// Pack writes an archive whose first entry is called name. Sockets are left
// out, and each name of a hard-linked file gets a copy. After an error the
// archive is broken, so that no reader takes it for whole.
func (s Source) Pack(ctx context.Context, w io.Writer, name string) error {
	return packer{archive: tar.NewWriter(w), buffer: make([]byte, bufferSize), source: s}.pack(ctx, w, s.top, name)
}

func (p packer) pack(ctx context.Context, w io.Writer, top *place, name string) error {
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

func (p packer) add(ctx context.Context, at *place, name string) (err error) {
	header := &tar.Header{Name: name, Format: tar.FormatPAX, Mode: int64(at.attr.Mode & permissions),
		Uid: int(at.attr.UID), Gid: int(at.attr.GID), ModTime: at.attr.Mtime, AccessTime: at.attr.Atime}
	if p.linked != nil {
		if err := p.describeFully(ctx, at, header); err != nil {
			return about(at.path, err)
		}
		if header.Typeflag == tar.TypeLink {
			return p.archive.WriteHeader(header)
		}
	}
	switch at.attr.Type() {
	case syscall.S_IFDIR:
		return p.addFolder(ctx, at, header)
	case syscall.S_IFREG:
		return about(at.path, p.addFile(ctx, at, header))
	case syscall.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = at.target(ctx)
		if p.linked != nil && isInitsHostname(at.path, header.Linkname) {
			return nil
		}
	case syscall.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case syscall.S_IFCHR, syscall.S_IFBLK:
		if header.Typeflag = tar.TypeChar; at.attr.Type() == syscall.S_IFBLK {
			header.Typeflag = tar.TypeBlock
		}
		header.Devmajor, header.Devminor = int64(unix.Major(at.attr.Rdev)), int64(unix.Minor(at.attr.Rdev))
	default:
		return nil
	}
	if err == nil {
		err = p.archive.WriteHeader(header)
	}
	return about(at.path, err)
}

func (p packer) addFolder(ctx context.Context, at *place, header *tar.Header) error {
	dir, err := as[fs.Dir](at.node)
	if err != nil {
		return about(at.path, err)
	}
	entries, err := dir.List(ctx)
	if p.source.Live && at != p.source.top && isSystems(at.path, err) {
		entries, err = nil, nil
	}
	if header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"; err == nil {
		err = p.archive.WriteHeader(header)
	}
	if err != nil {
		return about(at.path, err)
	}
	slices.SortFunc(entries, func(a, b fs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, entry := range entries {
		child, err := at.child(ctx, entry.Name)
		if fs.Errno(err) == syscall.ENOENT {
			continue // a live guest removed it just now
		}
		if err != nil {
			return about(at.path+"/"+entry.Name, err)
		}
		if err := p.add(ctx, child, header.Name+entry.Name); err != nil {
			return err
		}
	}
	return nil
}

// isSystems reports whether a folder, whose use has given err, is one that a guest's kernel fills.
func isSystems(path string, err error) bool { return path == "/dev" || errors.Is(err, syscall.EREMOTE) }

func (p packer) addFile(ctx context.Context, at *place, header *tar.Header) error {
	file, err := as[fs.File](at.node)
	if err != nil {
		return err
	}
	handle, err := file.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer handle.Close()
	header.Typeflag, header.Size = tar.TypeReg, at.attr.Size
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	for offset := int64(0); offset < header.Size; {
		n, err := handle.Read(ctx, p.buffer[:min(header.Size-offset, bufferSize)], offset)
		if err == nil && n == 0 {
			err = fs.Errorf(syscall.ESTALE, "it shrank while it was read; copy it again, or from a commit")
		}
		// A commit's files never wait, so they do not notice a revoked token.
		if err = cmp.Or(err, ctx.Err()); err == nil {
			_, err = p.archive.Write(p.buffer[:n])
		}
		if err != nil {
			return err
		}
		offset += int64(n)
	}
	return nil
}
