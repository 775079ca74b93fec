package fuse

import (
	"context"
	"fmt"
	"math"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

const (
	forever = 365 * 24 * time.Hour
	// Long enough to spare a busy walk nearly all its lookups, and too short for
	// a name to be removed and made again.
	steadyLifetime = 10 * time.Millisecond
	// Programs size their reads by st_blksize, and each read is a round trip.
	preferredIO = 64 << 10
)

// An owner is the user who mounted. Root's files are shown as that user's,
// since git and others distrust what belongs to someone else.
type owner struct{ uid, gid uint32 }

func (o owner) shown(attr fs.Attr) gofuse.Owner {
	if o.uid == 0 {
		return gofuse.Owner{Uid: attr.UID, Gid: attr.GID}
	}
	return gofuse.Owner{Uid: replace(attr.UID, 0, o.uid), Gid: replace(attr.GID, 0, o.gid)}
}

// stored undoes shown for a chown of a node. One that really has the owner's ID
// keeps it, or an editor that restores what it saw would give the file to root.
func (o owner) stored(shown gofuse.Owner, node fs.Attr) (uid, gid uint32) {
	uid, gid = shown.Uid, shown.Gid
	if o.uid != 0 && uid != node.UID {
		uid = replace(uid, o.uid, 0)
	}
	if o.uid != 0 && gid != node.GID {
		gid = replace(gid, o.gid, 0)
	}
	return uid, gid
}

func replace(id, from, to uint32) uint32 {
	if id == from {
		return to
	}
	return id
}

func checkType(attr fs.Attr) error {
	switch attr.Type() {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK,
		syscall.S_IFIFO, syscall.S_IFSOCK, syscall.S_IFCHR, syscall.S_IFBLK:
		return nil
	}
	return fmt.Errorf("mode %#o is of no file type", attr.Mode)
}

func lifetime(attr fs.Attr) time.Duration {
	if attr.Caching == fs.Frozen {
		return forever
	}
	return 0
}

func timespec(t time.Time) (sec uint64, nsec uint32) {
	if t.IsZero() {
		return 0, 0
	}
	return uint64(t.Unix()), uint32(t.Nanosecond())
}

// describe fills in what stat(2) shows for n.
func (h *handler) describe(c *call, n *inode, attr fs.Attr, out *gofuse.Attr) {
	*out = gofuse.Attr{
		Ino:     h.table.number(n.place, attr.Ino),
		Size:    uint64(max(attr.Size, 0)),
		Blocks:  uint64(max(attr.Blocks, 0)),
		Mode:    attr.Mode & math.MaxUint16,
		Nlink:   attr.Nlink,
		Owner:   h.owner.shown(attr),
		Rdev:    uint32(attr.Rdev),
		Blksize: preferredIO,
	}
	if h.callerOwns {
		out.Owner = c.caller
	}
	if attr.Caching == fs.Live && attr.Type() == syscall.S_IFREG {
		out.Blksize = maxTransfer
	}
	out.Atime, out.Atimensec = timespec(attr.Atime)
	out.Mtime, out.Mtimensec = timespec(attr.Mtime)
	out.Ctime, out.Ctimensec = timespec(attr.Ctime)
	if attr.Fingerprint != 0 {
		out.Ino = sharedNumber(attr)
	}
	if attr.Ino == 0 {
		// A tree that doesn't number its nodes needn't count their names.
		out.Nlink = max(out.Nlink, 1)
	}
	if attr.Type() == syscall.S_IFLNK {
		out.Size = uint64(n.link.size)
	}
}

// stat asks the handle that the call names, if any, or else the node. The
// kernel names none for fstat(2), so any open handle answers for a file that
// is no longer at its path.
func (h *handler) stat(ctx context.Context, n *inode, named *openFile) (fs.Attr, error) {
	if node, ok := handleAs[fs.Node](named); ok {
		return node.Stat(ctx)
	}
	at, err := h.table.resolve(ctx, n.place)
	attr, replaced := at.attr, err != nil
	if err == nil {
		attr, err = at.node.Stat(ctx)
		replaced = err != nil || attr.Ino != at.attr.Ino
	}
	if replaced || attr.Caching == fs.Control {
		files := h.table.borrowFiles(n)
		defer giveBack(files)
		for _, f := range files {
			if node, ok := handleAs[fs.Node](f); ok {
				if held, err := node.Stat(ctx); err == nil {
					return held, nil
				}
			}
		}
	}
	if at.gone {
		at.attr.Nlink = 0
		return at.attr, nil
	}
	return attr, err
}

func (h *handler) replyAttr(c *call, n *inode, named *openFile, out *gofuse.AttrOut) error {
	attr, err := h.stat(c, n, named)
	if err != nil {
		return err
	}
	// The kernel disables a node whose type changes. After ESTALE it looks the
	// path up again instead.
	if attr.Type() != h.table.lastAttr(n.place).Type() {
		return syscall.ESTALE
	}
	h.describe(c, n, attr, &out.Attr)
	out.SetTimeout(lifetime(attr))
	return nil
}

func (h *handler) GetAttr(cancel <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "stat", func(c *call, n *inode) error {
		named := h.table.file(in.Fh())
		if named == nil {
			h.keepStretched(n)
		}
		return h.replyAttr(c, n, named, out)
	})
}

func (h *handler) SetAttr(cancel <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "setattr", func(c *call, n *inode) error {
		id, _ := in.GetFh()
		named := h.table.file(id)
		if change := h.changeOf(in, h.table.lastAttr(n.place)); change != (fs.Change{}) {
			if err := h.change(c, n, named, change); err != nil {
				return err
			}
		}
		return h.replyAttr(c, n, named, out)
	})
}

func (h *handler) changeOf(in *gofuse.SetAttrIn, node fs.Attr) fs.Change {
	var change fs.Change
	uid, gid := h.owner.stored(in.Owner, node)
	if perm, ok := in.GetMode(); ok {
		change.Perm = &perm
	}
	if _, ok := in.GetUID(); ok {
		change.UID = &uid
	}
	if _, ok := in.GetGID(); ok {
		change.GID = &gid
	}
	if size, ok := in.GetSize(); ok {
		change.Size = new(int64(size))
	}
	if atime, ok := in.GetATime(); ok {
		change.Atime = &atime
	}
	if mtime, ok := in.GetMTime(); ok {
		if in.Mtimensec == utimeNow { // gVisor passes that on, in place of the flag
			mtime = time.Now()
		}
		change.Mtime = &mtime
	}
	return change
}

func (h *handler) change(ctx context.Context, n *inode, named *openFile, change fs.Change) error {
	if changer, ok := handleAs[fs.Changer](named); ok {
		return changer.SetAttr(ctx, change)
	}
	// fchmod(2) and its kin name no handle either. One that has gone stale
	// must not keep the path from being changed.
	files := h.table.borrowFiles(n)
	defer giveBack(files)
	for _, f := range files {
		if changer, ok := handleAs[fs.Changer](f); ok && (change.Size == nil || f.writable()) {
			if err := changer.SetAttr(ctx, change); fs.Errno(err) != syscall.ESTALE {
				return err
			}
		}
	}
	at, err := h.table.resolve(ctx, n.place)
	if err != nil {
		return err
	}
	if changer, ok := at.node.(fs.Changer); ok {
		return changer.SetAttr(ctx, change)
	}
	if at.attr.Caching == fs.Control {
		return nil
	}
	return refusal(at.attr.Caching)
}

// refusal is the error for a change that a node has no means to make.
func refusal(caching fs.Caching) error {
	if caching == fs.Frozen {
		return syscall.EROFS
	}
	return syscall.EPERM
}

// Access answers as the kernel does for root.
func (h *handler) Access(cancel <-chan struct{}, in *gofuse.AccessIn) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "access", func(_ *call, n *inode) error {
		attr := h.table.lastAttr(n.place)
		switch {
		case in.Mask&gofuse.W_OK != 0 && attr.Caching == fs.Frozen:
			return syscall.EROFS
		case in.Mask&gofuse.X_OK != 0 && attr.Type() != syscall.S_IFDIR && attr.Mode&0o111 == 0:
			return syscall.EACCES
		}
		return nil
	})
}

// StatFs asks the nearest Volume at or above the node.
func (h *handler) StatFs(cancel <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	return h.serve(cancel, in, "statfs", func(c *call, n *inode) error {
		room, err := h.capacity(c, n.place)
		*out = gofuse.StatfsOut{
			Blocks: room.Blocks, Bfree: room.FreeBlocks, Bavail: room.AvailableBlocks,
			Files: room.Files, Ffree: room.FreeFiles,
			Bsize: room.BlockSize, Frsize: room.BlockSize, NameLen: syscall.NAME_MAX,
		}
		return err
	})
}

func (h *handler) capacity(ctx context.Context, p *place) (fs.Capacity, error) {
	for ; p != nil; p = h.table.parent(p) {
		at, _ := h.table.resolve(ctx, p)
		if volume, ok := at.node.(fs.Volume); ok {
			return volume.StatFS(ctx)
		}
	}
	return fs.Capacity{BlockSize: 4096}, nil
}

const utimeNow = 1<<30 - 1 // UTIME_NOW
