package fuse

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
	"harness/fs/fuse/internal/proc"
)

// The other flags are the kernel's own business, O_DIRECT above all: the
// buffers that a tree gets are not aligned.
const treeFlags = syscall.O_ACCMODE | syscall.O_APPEND | syscall.O_TRUNC | syscall.O_NONBLOCK | syscall.O_SYNC

// An openFile is a handle that the kernel holds.
type openFile struct {
	handle   fs.Handle
	inode    *inode
	ino      uint64 // the tree's number for the file that was really opened
	flags    int
	caching  fs.Caching
	finish   *finish // nil unless the handle is a Finisher
	borrowed sync.WaitGroup
	sharers  *atomic.Int32 // how many other openFiles have the same handle
	// filling marks a file that is only written, from empty. The next open would
	// drop what the kernel cached of that, so it caches none.
	filling  bool
	sizeless bool // as isSizeless says
}

func (f *openFile) writable() bool { return f.flags&syscall.O_ACCMODE != syscall.O_RDONLY }

// handleAs returns the handle of f, which may be nil, as an optional interface.
func handleAs[T any](f *openFile) (handle T, ok bool) {
	if f != nil {
		handle, ok = f.handle.(T)
	}
	return handle, ok
}

func giveBack(files []*openFile) {
	for _, f := range files {
		f.borrowed.Done()
	}
}

// Open may find that the file has lost its name since the lookup, or it may be
// asked for a nameless one through /proc/PID/fd. It then opens whichever file
// the node's page cache belongs to, or else the one that has the name now.
func (h *handler) Open(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "open", func(c *call, n *inode) error {
		flags := int(in.Flags) & treeFlags
		for {
			at, err := h.table.resolve(c, n.place)
			if at.gone && at.attr.Caching == fs.Live {
				if shared, err := h.share(n, flags, out); shared || err != nil {
					return err
				}
				at, err = h.table.successor(c, n.place)
			}
			if err != nil {
				return err
			}
			handle, err := open(c, at, flags)
			if err != nil {
				return err
			}
			if node, ok := handle.(fs.Node); ok && at.attr.Caching == fs.Live {
				if attr, err := node.Stat(c); err == nil {
					at.attr.Ino = attr.Ino
				}
			}
			if f := newOpenFile(c, n, at.attr, handle, flags); h.replyOpen(f, out) {
				if f.sizeless {
					h.stretch(n)
				}
				return nil
			}
			_ = handle.Close()
		}
	})
}

func open(ctx context.Context, at view, flags int) (fs.Handle, error) {
	file, ok := at.node.(fs.File)
	switch {
	case at.attr.Type() == syscall.S_IFLNK:
		return nil, syscall.ELOOP
	case at.attr.Type() != syscall.S_IFREG:
		return nil, syscall.ESTALE
	case !ok, at.attr.Caching == fs.Frozen && flags&syscall.O_TRUNC != 0:
		return nil, refusal(at.attr.Caching)
	}
	return file.Open(ctx, flags)
}

// share opens n for reading through a handle that it has already, if it has any.
func (h *handler) share(n *inode, flags int, out *gofuse.OpenOut) (shared bool, err error) {
	files := h.table.borrowFiles(n)
	defer giveBack(files)
	for _, lender := range files {
		if flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY || lender.flags&syscall.O_ACCMODE == syscall.O_WRONLY {
			err = syscall.ESTALE
			continue
		}
		f := &openFile{handle: lender.handle, inode: n, ino: lender.ino, flags: flags, caching: lender.caching, sharers: lender.sharers}
		if shared = h.replyOpen(f, out); shared {
			f.sharers.Add(1)
		}
		return shared, nil
	}
	return false, err
}

func (h *handler) Create(cancel <-chan struct{}, in *gofuse.CreateIn, name string, out *gofuse.CreateOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "create", func(c *call, dir *inode) error {
		creator, at, err := editor[fs.Creator](c, h.table, dir.place, name)
		if err != nil {
			return err
		}
		flags := int(in.Flags) & (treeFlags | syscall.O_CREAT | syscall.O_EXCL)
		node, handle, err := creator.Create(c, name, flags, in.Mode&0o7777)
		if err != nil {
			return err
		}
		subject, ok := handle.(fs.Node)
		if !ok {
			subject = node
		}
		attr, err := subject.Stat(c)
		if err == nil && attr.Type() != syscall.S_IFREG {
			err = syscall.ESTALE
		}
		if err != nil {
			_ = handle.Close()
			return err
		}
		h.table.remove(dir.place, name)
		n := h.replyEntry(c, dir.place, name, view{node: node, attr: attr, renames: at.renames}, &out.EntryOut)
		h.replyOpen(newOpenFile(c, n, attr, handle, flags), &out.OpenOut)
		return nil
	})
}

func newOpenFile(c *call, n *inode, attr fs.Attr, handle fs.Handle, flags int) *openFile {
	f := &openFile{handle: handle, inode: n, ino: attr.Ino, flags: flags, caching: attr.Caching, sharers: new(atomic.Int32)}
	f.filling = flags&syscall.O_ACCMODE == syscall.O_WRONLY && (attr.Size == 0 || flags&syscall.O_TRUNC != 0)
	f.sizeless = isSizeless(attr, handle, flags)
	if finisher, ok := handle.(fs.Finisher); ok {
		f.finish = newFinish(finisher, c.thread)
	}
	return f
}

// replyOpen fails only as addFile does, so never on a new node.
func (h *handler) replyOpen(f *openFile, out *gofuse.OpenOut) (ok bool) {
	out.Fh, ok = h.table.addFile(f)
	out.OpenFlags = f.kernelFlags()
	return ok
}

func (f *openFile) kernelFlags() uint32 {
	var flags uint32
	switch f.caching {
	case fs.Live:
		if f.filling {
			flags = gofuse.FOPEN_DIRECT_IO
		}
	case fs.Frozen:
		flags = gofuse.FOPEN_KEEP_CACHE
	case fs.Direct:
		flags = gofuse.FOPEN_DIRECT_IO | gofuse.FOPEN_PARALLEL_DIRECT_WRITES
	case fs.Control:
		flags = gofuse.FOPEN_DIRECT_IO
	}
	if _, ok := f.handle.(fs.Streamer); ok {
		flags = gofuse.FOPEN_DIRECT_IO | gofuse.FOPEN_STREAM | gofuse.FOPEN_NONSEEKABLE
	}
	// A flush is also what writes back the pages of a shared mapping.
	if f.finish == nil && (f.caching != fs.Live || !f.writable()) {
		flags |= gofuse.FOPEN_NOFLUSH
	}
	return flags
}

func (h *handler) Flush(cancel <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "close", func(c *call, n *inode) error {
		f := h.table.file(in.Fh)
		if deferrer, ok := f.handle.(fs.Deferrer); ok {
			return deferrer.Flush(c)
		}
		if f.finish == nil {
			return nil
		}
		ino := h.table.number(n.place, h.table.lastAttr(n.place).Ino)
		return h.flush(c, f, proc.File{Ino: ino, Node: n.id, Generation: h.table.generation})
	})
}

func (h *handler) Release(_ <-chan struct{}, in *gofuse.ReleaseIn) {
	f := h.table.takeFile(in.Fh)
	if f == nil {
		return
	}
	release := func() {
		defer h.table.calls.Done()
		h.close(f)
	}
	if f.finish == nil {
		release()
		return
	}
	// An unanswered release would use up one of the kernel's background slots.
	h.finishAtRelease(f)
	go release()
}

func (h *handler) close(f *openFile) {
	f.borrowed.Wait()
	if f.sharers.Add(-1) < 0 {
		h.status("close", f.inode, h.guard(f.handle.Close))
	}
}
