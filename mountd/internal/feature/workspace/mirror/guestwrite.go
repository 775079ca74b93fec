package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"syscall"

	"harness/fs"
)

// A liveFolder is a folder of a running guest.
type liveFolder interface {
	fs.Dir
	fs.Creator
	fs.Maker
	fs.Remover
	fs.Renamer
	fs.Linker
}

// A guestWriter changes the guest's running copy, whose programs may go on working.
type guestWriter struct{ root fs.Dir }

func (g guestWriter) write(ctx context.Context, w *write) error {
	parent, err := topOf(g.root).find(ctx, path.Dir(w.Path))
	if err != nil || parent.folder() == nil {
		return cmp.Or(err, errChanged)
	}
	dir, err := as[liveFolder](parent.node)
	if err != nil {
		return err
	}
	name := path.Base(w.Path)
	switch {
	case !w.To.exists():
		if _, err = expectIn(ctx, dir, name, w.From); err == nil {
			err = dir.Remove(ctx, name, w.From.isFolder())
		}
	case w.To.isFolder() && w.From.exists():
		var old guestFile
		if old, err = expectIn(ctx, dir, name, w.From); err == nil {
			err = setAttr(ctx, old.node, fs.Change{Perm: new(old.attr.Mode&0o7000 | w.To.perm())})
		}
	default:
		err = put(ctx, dir, name, w)
	}
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EEXIST) || errors.Is(err, syscall.ENOTEMPTY) {
		return errChanged
	}
	return err
}

func expectIn(ctx context.Context, dir fs.Dir, name string, want version) (guestFile, error) {
	f, err := topOf(dir).find(ctx, name)
	if err != nil {
		return f, err
	}
	if now := f.shape(); now.Mode != want.Mode || now.Size != want.Size {
		return f, errChanged
	}
	now, err := f.version(ctx)
	if err == nil && now != want {
		err = errChanged
	}
	return f, err
}

// put gives the new file to the owner of what it replaces, or else of the folder.
func put(ctx context.Context, dir liveFolder, name string, w *write) (err error) {
	first := w.draft
	if !w.From.exists() && !w.To.isRegular() {
		first = name // it is made in one step
	} else {
		defer func() {
			if err != nil || !w.From.exists() {
				_ = dir.Remove(context.WithoutCancel(ctx), first, false)
			}
		}()
	}
	node, got, err := create(ctx, dir, first, w.To, w.content, true)
	if err != nil || got != w.To {
		return cmp.Or(err, errChanged)
	}
	var old guestFile
	if w.From.exists() {
		old, err = expectIn(ctx, dir, name, w.From)
	} else {
		old.attr, err = dir.Stat(ctx)
	}
	if err == nil && old.attr.UID|old.attr.GID != 0 {
		err = setAttr(ctx, node, fs.Change{UID: &old.attr.UID, GID: &old.attr.GID})
	}
	switch {
	case err != nil || first == name:
	case w.From.exists():
		err = dir.Rename(ctx, first, dir, name)
	default:
		// Unlike a rename, this fails if the guest has taken the name meanwhile.
		_, err = dir.Link(ctx, name, node)
	}
	return err
}

// create makes a new name of v's shape, and returns the version that it got.
func create(ctx context.Context, dir liveFolder, name string, v version, from source, durable bool) (fs.Node, version, error) {
	if v.isRegular() {
		node, handle, err := dir.Create(ctx, name, syscall.O_WRONLY|syscall.O_EXCL, v.perm())
		if err != nil {
			return nil, v, err
		}
		v, err = fillGuestFile(ctx, node, handle, v, from)
		if syncer, ok := handle.(fs.Syncer); ok && durable && err == nil {
			err = syncer.Sync(ctx)
		}
		return node, v, errors.Join(err, handle.Close())
	}
	spec := fs.Spec{Mode: v.Mode}
	if v.isLink() {
		var err error
		v, err = from.read(ctx, v, func(piece []byte, _ int64) error {
			spec.Target += string(piece)
			return nil
		})
		if err != nil {
			return nil, v, err
		}
	}
	node, err := dir.Make(ctx, name, spec)
	return node, v, err
}

func fillGuestFile(ctx context.Context, node fs.Node, handle fs.Handle, v version, from source) (version, error) {
	to, err := as[fs.Writer](handle)
	if err != nil {
		return v, err
	}
	file := &handleWriter{ctx: ctx, to: to}
	if v, err = from.read(ctx, v, sparsely(file)); err == nil && file.end < v.Size {
		err = setAttr(ctx, node, fs.Change{Size: &v.Size})
	}
	return v, err
}

// A handleWriter is a handle as an io.WriterAt.
type handleWriter struct {
	ctx context.Context
	to  fs.Writer
	end int64
}

func (h *handleWriter) WriteAt(p []byte, offset int64) (int, error) {
	n, err := h.to.Write(h.ctx, p, offset)
	h.end = offset + int64(n)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, err
}

func setAttr(ctx context.Context, node fs.Node, c fs.Change) error {
	changer, err := as[fs.Changer](node)
	if err != nil {
		return err
	}
	return changer.SetAttr(ctx, c)
}
