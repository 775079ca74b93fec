package copier

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/internal/place"
)

const (
	maxEntries = 1_000_000
	maxNames   = 256 << 20 // bytes of names, link targets and extended attributes
)

// A Spool says where an archive's content waits, and how much there may be.
type Spool struct {
	Dir   string
	Limit int64
}

// An Archive is a tar as a tree. Its names are in memory and its content is in
// one nameless file, so nothing in it becomes a file of the host.
type Archive struct {
	root           *member
	content        *os.File
	size, limit    int64
	entries, names int
}

// A member is a node of an Archive. The names of a hard-linked file share one.
type member struct {
	attr     fs.Attr
	target   string
	xattrs   map[string]string
	content  io.ReaderAt
	children map[string]*member
	implied  bool // a folder that has no entry of its own
}

func impliedFolder() *member {
	return &member{attr: fs.Attr{Mode: syscall.S_IFDIR | 0o755, Mtime: time.Now()}, children: map[string]*member{}, implied: true}
}

// Inline returns a tree of one file.
func Inline(name, text string) fs.Dir {
	root := impliedFolder()
	root.children[name] = &member{content: bytes.NewReader([]byte(text)),
		attr: fs.Attr{Mode: syscall.S_IFREG | 0o644, Size: int64(len(text)), Mtime: time.Now()}}
	return root
}

// Read takes in a tar, which may be compressed. The archive must be closed.
func (s Spool) Read(ctx context.Context, stream io.Reader) (*Archive, error) {
	plain, release, err := inflate(stream)
	if err != nil {
		return nil, unreadable(err)
	}
	defer release()
	content, err := os.CreateTemp(s.Dir, "build")
	if err != nil {
		return nil, err
	}
	a := &Archive{root: impliedFolder(), content: content, limit: s.Limit}
	err = os.Remove(content.Name())
	for entries := tar.NewReader(plain); err == nil; {
		header, next := entries.Next()
		switch {
		case errors.Is(next, io.EOF):
			return a, nil
		case next != nil:
			err = unreadable(next)
		default:
			err = place.About(header.Name, a.add(ctx, header, entries))
		}
	}
	return nil, errors.Join(err, content.Close())
}

func unreadable(err error) error {
	return fs.Errorf(syscall.EINVAL, "it is not a whole tar archive: %w", err)
}

// Root returns the archive's top folder.
func (a *Archive) Root() fs.Dir { return a.root }

// Close frees the content.
func (a *Archive) Close() error { return a.content.Close() }

func (a *Archive) add(ctx context.Context, header *tar.Header, content io.Reader) error {
	name := path.Clean(strings.TrimLeft(header.Name, "/"))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case name == "." || header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case !filepath.IsLocal(name):
		return fs.Errorf(syscall.EINVAL, "an entry's name must not climb")
	case len(name) >= syscall.PathMax:
		return syscall.ENAMETOOLONG
	}
	added, err := a.memberOf(ctx, header, content)
	if err != nil {
		return err
	}
	at, missing, err := resolve(ctx, a.root, path.Dir(name))
	if err != nil {
		return err
	}
	if !at.IsDir() {
		return syscall.ENOTDIR
	}
	a.entries += 1 + len(missing)
	a.names += len(name) + len(header.Linkname)
	if a.entries > maxEntries || a.names > maxNames {
		return fs.Errorf(syscall.EFBIG, "an archive may have %d files, with %d MiB of names and attributes", maxEntries, maxNames>>20)
	}
	dir := at.Node.(*member)
	for _, step := range missing {
		a.names += len(step)
		dir.children[step] = impliedFolder()
		dir = dir.children[step]
	}
	if old := dir.children[path.Base(name)]; old != nil && old.children != nil && added.children != nil {
		added.children = old.children
	}
	dir.children[path.Base(name)] = added
	return nil
}

func (a *Archive) memberOf(ctx context.Context, header *tar.Header, content io.Reader) (*member, error) {
	m := &member{xattrs: map[string]string{}, attr: fs.Attr{Mode: uint32(header.Mode & permissions), Ino: uint64(a.entries + 1), Nlink: 1,
		UID: uint32(header.Uid), GID: uint32(header.Gid), Mtime: header.ModTime}}
	for key, value := range header.PAXRecords {
		// Those of other systems, such as macOS, mean nothing to Linux.
		if name, _ := strings.CutPrefix(key, "SCHILY.xattr."); strings.HasPrefix(name, "user.") || name == "security.capability" {
			m.xattrs[name] = value
			a.names += len(name) + len(value)
		}
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		m.attr.Mode, m.attr.Size = m.attr.Mode|syscall.S_IFREG, header.Size
		m.content = io.NewSectionReader(a.content, a.size, header.Size)
		return m, a.store(content, header.Size)
	case tar.TypeLink:
		return a.linkTo(ctx, header.Linkname)
	case tar.TypeDir:
		m.attr.Mode, m.children = m.attr.Mode|syscall.S_IFDIR, map[string]*member{}
	case tar.TypeSymlink:
		m.attr.Mode, m.target = syscall.S_IFLNK|0o777, header.Linkname
	case tar.TypeFifo:
		m.attr.Mode |= syscall.S_IFIFO
	case tar.TypeChar:
		m.attr.Mode, m.attr.Rdev = m.attr.Mode|syscall.S_IFCHR, unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))
	case tar.TypeBlock:
		m.attr.Mode, m.attr.Rdev = m.attr.Mode|syscall.S_IFBLK, unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))
	default:
		return nil, fs.Errorf(syscall.EINVAL, "an entry of type %q cannot be unpacked", header.Typeflag)
	}
	return m, nil
}

func (a *Archive) store(content io.Reader, size int64) error {
	if size > a.limit-a.size {
		return fs.Errorf(syscall.EFBIG, "the archive holds more than the %d MiB of the build's disk; leave files out, or give a larger disk", a.limit>>20)
	}
	a.size += size
	_, err := io.Copy(a.content, content)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return unreadable(err)
	}
	return err
}

func (a *Archive) linkTo(ctx context.Context, name string) (*member, error) {
	dir, missing, err := resolve(ctx, a.root, path.Dir(name))
	if err != nil {
		return nil, err
	}
	other := dir.Node.(*member).children[path.Base(name)]
	if len(missing) > 0 || other == nil || other.children != nil {
		return nil, fs.Errorf(syscall.EINVAL, "it is a hard link to %.300q, which is no earlier file of the archive", name)
	}
	other.attr.Nlink++
	return other, nil
}

// MakeContext gives every file to root, and drops those that are ignored.
func (a *Archive) MakeContext(isIgnored func(name string) (bool, error)) error {
	return a.root.makeContext("", isIgnored)
}

func (m *member) makeContext(at string, isIgnored func(string) (bool, error)) error {
	m.attr.UID, m.attr.GID = 0, 0
	for name, child := range m.children {
		ignored, err := isIgnored(at + name)
		if err == nil {
			err = child.makeContext(at+name+"/", isIgnored)
		}
		if err != nil {
			return err
		}
		if ignored && len(child.children) == 0 {
			delete(m.children, name)
		}
	}
	return nil
}

func (m *member) Stat(context.Context) (fs.Attr, error) { return m.attr, nil }

func (m *member) Lookup(_ context.Context, name string) (fs.Node, fs.Attr, error) {
	if child := m.children[name]; child != nil {
		return child, child.attr, nil
	}
	return nil, fs.Attr{}, syscall.ENOENT
}

func (m *member) List(context.Context) (entries []fs.Entry, _ error) {
	for name, child := range m.children {
		entries = append(entries, fs.Entry{Name: name, Type: child.attr.Type(), Ino: child.attr.Ino})
	}
	return entries, nil
}

func (m *member) Open(context.Context, int) (fs.Handle, error) { return fs.ReadHandle(m.content), nil }

func (m *member) Readlink(context.Context) (string, error) { return m.target, nil }

func (m *member) ListXattrs(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(m.xattrs)), nil
}

func (m *member) GetXattr(_ context.Context, name string) ([]byte, error) {
	return []byte(m.xattrs[name]), nil
}
