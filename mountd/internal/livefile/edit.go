package livefile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

// The changes in this file are made as a program in the guest would make them:
// in place, and with no wait for the disk.

// Path returns where the place is, with no link in it.
func (p *Place) Path() string {
	return path.Join("/", p.folder.Path(), path.Join(p.missing...), p.name)
}

// makeWay makes the folders that lead to the place, and returns the last.
func (p *Place) makeWay(ctx context.Context) (ninep.Tree, error) {
	folder := p.folder
	for _, name := range p.missing {
		made, err := folder.Make(ctx, name, fs.Spec{Mode: syscall.S_IFDIR | 0o755})
		if errors.Is(err, syscall.EEXIST) {
			made, _, err = folder.Lookup(ctx, name)
		}
		if err != nil {
			return folder, err
		}
		folder = made.(ninep.Tree)
	}
	return folder, nil
}

// MakeFolder makes one, with those that lead to it. The error is EEXIST only if a folder is there.
func (p *Place) MakeFolder(ctx context.Context) error {
	switch {
	case p.Attr.Type() == syscall.S_IFDIR:
		return syscall.EEXIST
	case p.Exists():
		return syscall.ENOTDIR
	}
	folder, err := p.makeWay(ctx)
	if err == nil {
		_, err = folder.Make(ctx, p.name, fs.Spec{Mode: syscall.S_IFDIR | 0o755})
	}
	return err
}

// MoveTo renames what is there, and makes the folders that lead to its new place.
func (p *Place) MoveTo(ctx context.Context, to *Place) error {
	switch {
	case !p.Exists():
		return syscall.ENOENT
	case p.name == "" || to.name == "":
		return syscall.EBUSY
	}
	folder, err := to.makeWay(ctx)
	if err != nil {
		return err
	}
	return p.folder.Rename(ctx, p.name, folder, to.name)
}

// RemoveAll removes what is there, if anything is, with all that it holds. It follows no link.
func (p *Place) RemoveAll(ctx context.Context) error {
	switch {
	case !p.Exists():
		return nil
	case p.name == "":
		return syscall.EBUSY
	}
	held := 0
	return removeAll(ctx, p.folder, fs.Entry{Name: p.name, Type: p.Attr.Type()}, &held)
}

// removeAll counts in held the entries of the folders that it is inside.
func removeAll(ctx context.Context, folder ninep.Tree, entry fs.Entry, held *int) error {
	const mostHeld = 1 << 20
	isFolder := entry.Type == syscall.S_IFDIR
	if isFolder {
		inner, entries, err := listChild(ctx, folder, entry.Name)
		if err != nil {
			return unlessGone(err)
		}
		if *held += len(entries); *held > mostHeld {
			return fs.Errorf(syscall.EOVERFLOW, "it holds too many files; remove it with a command, such as rm -r")
		}
		for _, entry := range entries {
			if err := removeAll(ctx, inner, entry, held); err != nil {
				return err
			}
		}
		*held -= len(entries)
	}
	return unlessGone(folder.Remove(ctx, entry.Name, isFolder))
}

func listChild(ctx context.Context, folder ninep.Tree, name string) (ninep.Tree, []fs.Entry, error) {
	if len(folder.Path())+len(name) >= syscall.PathMax {
		return folder, nil, syscall.ENAMETOOLONG
	}
	node, _, err := folder.Lookup(ctx, name)
	if err != nil {
		return folder, nil, err
	}
	entries, err := node.(ninep.Tree).List(ctx)
	return node.(ninep.Tree), entries, err
}

func unlessGone(err error) error {
	if errors.Is(err, syscall.ENOENT) {
		return nil
	}
	return err
}

// A Hold reads content to its end, and only then gives it to use.
type Hold func(content io.Reader, use func(io.Reader) error) error

// Overwrite writes content into the file itself, or into a new one, and gives it to
// an owner. What the file held goes only once all of the content has come, and
// from then on the write goes to its end even if ctx does not last.
func (p *Place) Overwrite(ctx context.Context, content io.Reader, hold Hold, uid, gid uint32) error {
	if p.Exists() {
		if err := p.CheckRegular(); err != nil {
			return err
		}
	}
	buffer := make([]byte, bufferSize)
	n, err := fill(content, buffer)
	start := bytes.NewReader(buffer[:n])
	writeWhole := func(whole io.Reader) error { return p.write(context.WithoutCancel(ctx), whole, uid, gid) }
	switch {
	case errors.Is(err, io.EOF):
		return writeWhole(start)
	case err != nil:
		return err
	case p.Attr.Size > 0:
		return hold(io.MultiReader(start, content), writeWhole)
	}
	return p.write(ctx, io.MultiReader(start, content), uid, gid) // there is nothing to lose
}

// write fills its buffer each time, since each piece costs a call to the guest.
func (p *Place) write(ctx context.Context, content io.Reader, uid, gid uint32) error {
	handle, err := p.openEmptied(ctx, uid, gid)
	if err != nil {
		return err
	}
	target, buffer := io.NewOffsetWriter(writerAt{ctx, handle.(fs.Writer)}, 0), make([]byte, bufferSize)
	for {
		n, err := fill(content, buffer)
		if _, failure := target.Write(buffer[:n]); failure != nil {
			err = failure
		} else if errors.Is(err, io.EOF) {
			return handle.Close()
		}
		if err != nil {
			return errors.Join(err, handle.Close())
		}
	}
}

// fill differs from io.ReadFull in that the end of content is never taken for a cut, nor a cut for the end.
func fill(content io.Reader, buffer []byte) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = content.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}

func (p *Place) openEmptied(ctx context.Context, uid, gid uint32) (handle fs.Handle, err error) {
	const flags = syscall.O_WRONLY | syscall.O_TRUNC
	if p.Exists() {
		if p.Attr.UID != uid || p.Attr.GID != gid {
			if err := p.node.SetAttr(ctx, fs.Change{UID: &uid, GID: &gid}); err != nil {
				return nil, err
			}
		}
		return p.node.Open(ctx, flags)
	}
	folder, err := p.makeWay(ctx)
	if err != nil {
		return nil, err
	}
	node, handle, err := folder.Create(ctx, p.name, flags|syscall.O_CREAT, 0o644)
	if err == nil {
		p.node = node.(ninep.Tree)
	}
	return handle, err
}

// A Content is a file that is open to be read in any order, up to the size that it had then.
type Content struct {
	*io.SectionReader
	io.Closer
}

// Content opens the file that is there. Unlike Open, it reads none of it.
func (p *Place) Content(ctx context.Context) (Content, error) {
	if err := p.CheckRegular(); err != nil {
		return Content{}, err
	}
	handle, err := p.node.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return Content{}, err
	}
	attr, err := handle.(fs.Node).Stat(ctx)
	if err != nil {
		return Content{}, errors.Join(err, handle.Close())
	}
	return Content{io.NewSectionReader(readerAt{ctx, handle}, 0, max(0, attr.Size)), handle}, nil
}

type readerAt struct {
	ctx    context.Context
	handle fs.Handle
}

func (r readerAt) ReadAt(p []byte, off int64) (int, error) {
	n, err := r.handle.Read(r.ctx, p, off)
	if n < len(p) && err == nil {
		err = io.EOF
	}
	return n, err
}
