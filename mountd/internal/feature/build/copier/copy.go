package copier

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/place"
)

// An Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// A Destination is where files go, and what they become there.
type Destination struct {
	Root fs.Dir
	// Path is absolute. With a slash at its end it is a folder, even if it is not there yet.
	Path  string
	Owner *Owner // nil keeps the source's
	Mode  Mode
}

// MakeFolder makes the path a folder. What is there already stays as it is.
func (d Destination) MakeFolder(ctx context.Context) error {
	_, err := d.folder(ctx, d.Path)
	return err
}

func (d Destination) folder(ctx context.Context, name string) (*place.Place, error) {
	at, missing, err := resolve(ctx, d.Root, name)
	if err != nil {
		return nil, err
	}
	if !at.IsDir() {
		return nil, place.About(name, syscall.ENOTDIR)
	}
	owner := Owner{}
	if d.Owner != nil {
		owner = *d.Owner
	}
	for _, step := range missing {
		node, err := makeNode(ctx, at, step, fs.Spec{Mode: syscall.S_IFDIR | d.Mode.ofNewFolder()})
		if err == nil {
			err = setAttr(ctx, node, fs.Change{UID: &owner.UID, GID: &owner.GID})
		}
		if err == nil {
			at, err = at.Child(ctx, step)
		}
		if err != nil {
			return nil, place.About(name, err)
		}
	}
	return at, nil
}

// Copy puts a source's files at the destination, and the contents of its folders.
func (d Destination) Copy(ctx context.Context, source Source) error {
	found, err := source.matches(ctx)
	c := copying{Destination: d, source: source, linked: map[uint64]fs.Node{}, buffer: make([]byte, 1<<20)}
	for i := 0; i < len(found) && err == nil; i++ {
		err = c.copyMatch(ctx, found[i])
	}
	return err
}

// A copying is one source on its way.
type copying struct {
	Destination
	source    Source
	linked    map[uint64]fs.Node // the copies of files that have several names
	buffer    []byte
	unpacking bool // the source is an archive, whose folders replace files
}

func (c copying) copyMatch(ctx context.Context, from match) error {
	if c.source.Unpack != nil && from.Attr.Type() == syscall.S_IFREG && from.Read(ctx, checkArchive) == nil {
		return place.About(from.Path, from.Read(ctx, func(r io.Reader) error { return c.unpack(ctx, r) }))
	}
	if from.IsDir() {
		dir, err := c.folder(ctx, c.Path)
		if err != nil {
			return err
		}
		return c.copyContents(ctx, from.Place, dir)
	}
	at, missing, err := resolve(ctx, c.Root, c.Path)
	if err != nil {
		return err
	}
	folder, name := path.Split(path.Join(at.Path, path.Join(missing...)))
	if strings.HasSuffix(c.Path, "/") || len(missing) == 0 && at.IsDir() {
		folder, name = c.Path, from.name
	}
	dir, err := c.folder(ctx, folder)
	if err != nil {
		return err
	}
	return c.copyEntry(ctx, from.Place, dir, name)
}

func (c copying) unpack(ctx context.Context, stream io.Reader) error {
	archive, err := c.source.Unpack.Read(ctx, stream)
	if err != nil {
		return err
	}
	defer archive.Close()
	c.source, c.linked, c.Mode, c.unpacking = Source{Root: archive.root, Pattern: "/"}, map[uint64]fs.Node{}, Mode{}, true
	return c.copyMatch(ctx, match{Place: &place.Place{Node: archive.root, Attr: archive.root.attr, Path: "/"}})
}

func (c copying) copyContents(ctx context.Context, from, to *place.Place) error {
	children, err := c.source.children(ctx, from)
	for i := 0; i < len(children) && err == nil; i++ {
		err = c.copyEntry(ctx, children[i], to, path.Base(children[i].Path))
	}
	return err
}

func (c copying) copyEntry(ctx context.Context, from, dir *place.Place, name string) error {
	if from.IsDir() {
		return c.copyFolder(ctx, from, dir, name)
	}
	err := c.copyFile(ctx, from, dir, name)
	if fs.Errno(err) == syscall.EEXIST {
		if err = c.clear(ctx, dir, name); err == nil {
			err = c.copyFile(ctx, from, dir, name)
		}
	}
	return place.About(path.Join(dir.Path, name), err)
}

// clear makes way for an entry. Only an archive's replaces a folder.
func (c copying) clear(ctx context.Context, dir *place.Place, name string) error {
	old, err := dir.Child(ctx, name)
	if err != nil {
		return err
	}
	if old.IsDir() && !c.unpacking {
		return fs.Errorf(syscall.EISDIR, "it is a folder, and a file cannot replace it")
	}
	return removeAll(ctx, old)
}

func (c copying) copyFolder(ctx context.Context, from, dir *place.Place, name string) error {
	entry, inArchive := from.Node.(*member)
	implied := c.unpacking && inArchive && entry.implied
	to, err := dir.Child(ctx, name)
	if err == nil && !to.IsDir() && c.unpacking && !implied {
		if err := c.clear(ctx, dir, name); err != nil {
			return place.About(to.Path, err)
		}
	}
	throughLink := err == nil && to.Attr.Type() == syscall.S_IFLNK && !c.unpacking
	if err != nil || !to.IsDir() {
		bare := Destination{Root: c.Root, Owner: c.Owner}
		if to, err = bare.folder(ctx, path.Join(dir.Path, name)); err != nil {
			return err
		}
	}
	if err := c.copyContents(ctx, from, to); err != nil || implied || throughLink {
		return err
	}
	return place.About(to.Path, c.stamp(ctx, from, to.Node))
}

// copyFile copies anything but a folder. The error is EEXIST if the name is taken.
func (c copying) copyFile(ctx context.Context, from, dir *place.Place, name string) (err error) {
	var node fs.Node
	if first := c.linked[from.Attr.Ino]; first != nil && from.Attr.Nlink > 1 {
		linker, err := place.As[fs.Linker](dir.Node)
		if err == nil {
			_, err = linker.Link(ctx, name, first)
		}
		return err
	}
	if from.Attr.Type() == syscall.S_IFREG {
		node, err = c.copyContent(ctx, from, dir, name)
	} else {
		spec := fs.Spec{Mode: from.Attr.Type() | 0o600, Rdev: from.Attr.Rdev}
		if spec.Target, err = from.Target(ctx); err == nil {
			node, err = makeNode(ctx, dir, name, spec)
		}
		// A container may make no device. No image keeps them, as /dev is a mount.
		if spec.Rdev != 0 && fs.Errno(err) == syscall.EPERM {
			return nil
		}
	}
	if err != nil {
		return err
	}
	if from.Attr.Nlink > 1 {
		c.linked[from.Attr.Ino] = node
	}
	return c.stamp(ctx, from, node)
}

func (c copying) copyContent(ctx context.Context, from, dir *place.Place, name string) (fs.Node, error) {
	creator, err := place.As[fs.Creator](dir.Node)
	if err != nil {
		return nil, err
	}
	node, handle, err := creator.Create(ctx, name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	writer, err := place.As[fs.Writer](handle)
	if err == nil {
		err = from.Read(ctx, func(r io.Reader) error {
			_, err := io.CopyBuffer(&appender{ctx: ctx, file: writer}, r, c.buffer)
			return err
		})
	}
	return node, errors.Join(err, handle.Close())
}

type appender struct {
	ctx    context.Context
	file   fs.Writer
	offset int64
}

func (a *appender) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := a.file.Write(a.ctx, p[written:], a.offset)
		if err != nil {
			return written, err
		}
		if n <= 0 || n > len(p)-written {
			return written, io.ErrShortWrite
		}
		written, a.offset = written+n, a.offset+int64(n)
	}
	return written, nil
}

// stamp sets extended attributes last, since a new owner clears a file's capabilities.
func (c copying) stamp(ctx context.Context, from *place.Place, node fs.Node) error {
	change := fs.Change{UID: &from.Attr.UID, GID: &from.Attr.GID, Mtime: &from.Attr.Mtime}
	if c.Owner != nil {
		change.UID, change.GID = &c.Owner.UID, &c.Owner.GID
	}
	if from.Attr.Type() != syscall.S_IFLNK {
		change.Perm = new(c.Mode.apply(from.Attr))
	}
	if err := setAttr(ctx, node, change); err != nil {
		return err
	}
	xattrs, err := from.Xattrs(ctx)
	for i := 0; i < len(xattrs) && err == nil; i++ {
		var writer fs.XattrWriter
		if writer, err = place.As[fs.XattrWriter](node); err == nil {
			err = writer.SetXattr(ctx, xattrs[i][0], []byte(xattrs[i][1]), 0)
		}
	}
	return err
}

func makeNode(ctx context.Context, dir *place.Place, name string, spec fs.Spec) (fs.Node, error) {
	maker, err := place.As[fs.Maker](dir.Node)
	if err != nil {
		return nil, err
	}
	return maker.Make(ctx, name, spec)
}

func setAttr(ctx context.Context, node fs.Node, change fs.Change) error {
	changer, err := place.As[fs.Changer](node)
	if err != nil {
		return err
	}
	return changer.SetAttr(ctx, change)
}
