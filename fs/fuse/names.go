package fuse

import (
	"context"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"harness/fs"
)

func checkName(name string) error {
	switch {
	case fs.ValidName(name):
		return nil
	case len(name) > syscall.NAME_MAX:
		return syscall.ENAMETOOLONG
	}
	return syscall.EINVAL
}

// editor returns the folder at dir as the interface that an edit of name needs.
func editor[T any](ctx context.Context, t *table, dir *place, name string) (edit T, at view, err error) {
	if err = checkName(name); err != nil {
		return edit, at, err
	}
	if at, err = t.resolve(ctx, dir); err != nil {
		return edit, at, err
	}
	edit, ok := at.node.(T)
	if !ok {
		err = refusal(at.attr.Caching)
	}
	return edit, at, err
}

// replyEntry gives the kernel a node for what was found at name in dir.
func (h *handler) replyEntry(c *call, dir *place, name string, found view, out *gofuse.EntryOut) *inode {
	n := h.table.remember(dir, name, found, h.examineLink(c, dir, found))
	out.NodeId, out.Generation = n.id, uint64(h.table.generation)
	h.describe(c, n, found.attr, &out.Attr)
	out.SetAttrTimeout(lifetime(found.attr))
	out.SetEntryTimeout(min(lifetime(found.attr), lifetime(h.table.lastAttr(dir))))
	if found.attr.Steady && (found.attr.Type() != syscall.S_IFLNK || n.link.lasting) {
		out.SetEntryTimeout(steadyLifetime)
	}
	return n
}

// replyMade is replyEntry for a node that was just made in the folder seen at.
func (h *handler) replyMade(c *call, dir *place, at view, name string, node fs.Node, out *gofuse.EntryOut) error {
	attr, err := node.Stat(c)
	if err == nil {
		err = checkType(attr)
	}
	if err == nil {
		h.table.remove(dir, name)
		h.replyEntry(c, dir, name, view{node: node, attr: attr, renames: at.renames}, out)
	}
	return err
}

func (h *handler) Lookup(cancel <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	return h.serve(cancel, in, "lookup", func(c *call, dir *inode) error {
		if err := checkName(name); err != nil {
			return err
		}
		found, err := h.table.lookup(c, dir.place, name)
		if err == nil {
			h.replyEntry(c, dir.place, name, found, out)
		}
		return err
	})
}

func (h *handler) Forget(id, lookups uint64) { h.table.forget(id, lookups) }

func (h *handler) Mkdir(cancel <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return h.make(cancel, &in.InHeader, name, fs.Spec{Mode: syscall.S_IFDIR | in.Mode&0o7777}, out)
}

func (h *handler) Mknod(cancel <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return h.make(cancel, &in.InHeader, name, fs.Spec{Mode: in.Mode, Rdev: uint64(in.Rdev)}, out)
}

func (h *handler) Symlink(cancel <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	return h.make(cancel, in, name, fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: target}, out)
}

func (h *handler) make(cancel <-chan struct{}, in *gofuse.InHeader, name string, spec fs.Spec, out *gofuse.EntryOut) gofuse.Status {
	return h.serve(cancel, in, "make", func(c *call, dir *inode) error {
		maker, at, err := editor[fs.Maker](c, h.table, dir.place, name)
		if err != nil {
			return err
		}
		node, err := maker.Make(c, name, spec)
		if err != nil {
			return err
		}
		return h.replyMade(c, dir.place, at, name, node, out)
	})
}

func (h *handler) Link(cancel <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "link", func(c *call, dir *inode) error {
		source := h.table.placeOf(in.Oldnodeid)
		if !h.table.sameJail(source, dir.place) {
			return syscall.EXDEV
		}
		linker, at, err := editor[fs.Linker](c, h.table, dir.place, name)
		if err != nil {
			return err
		}
		existing, err := h.table.resolve(c, source)
		if err != nil {
			return err
		}
		node, err := linker.Link(c, name, existing.node)
		if err != nil {
			return err
		}
		return h.replyMade(c, dir.place, at, name, node, out)
	})
}

func (h *handler) Unlink(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return h.remove(cancel, in, name, false)
}

func (h *handler) Rmdir(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return h.remove(cancel, in, name, true)
}

func (h *handler) remove(cancel <-chan struct{}, in *gofuse.InHeader, name string, isDir bool) gofuse.Status {
	return h.serve(cancel, in, "remove", func(c *call, dir *inode) error {
		remover, _, err := editor[fs.Remover](c, h.table, dir.place, name)
		if err != nil {
			return err
		}
		if err := remover.Remove(c, name, isDir); err != nil {
			return err
		}
		h.table.remove(dir.place, name)
		return nil
	})
}

func (h *handler) Rename(cancel <-chan struct{}, in *gofuse.RenameIn, name, newName string) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "rename", func(c *call, dir *inode) error {
		// The kernel has seen to RENAME_NOREPLACE: it holds the folder's lock,
		// and has just looked the new name up.
		if in.Flags&^unix.RENAME_NOREPLACE != 0 {
			return syscall.EINVAL
		}
		if err := checkName(newName); err != nil {
			return err
		}
		newDir := h.table.placeOf(in.Newdir)
		if !h.table.sameJail(dir.place, newDir) {
			return syscall.EXDEV
		}
		renamer, _, err := editor[fs.Renamer](c, h.table, dir.place, name)
		if err != nil {
			return err
		}
		to, err := h.table.resolve(c, newDir)
		if err != nil {
			return err
		}
		vacant, reopen := h.table.closePassage(dir.place, name, newDir)
		defer reopen()
		if err := sleep(c, time.Until(vacant)); err != nil {
			return err
		}
		if err := renamer.Rename(c, name, to.node, newName); err != nil {
			return err
		}
		h.table.move(dir.place, name, newDir, newName)
		return nil
	})
}
