package fuse

import (
	"sync"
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
	flags    int
	caching  fs.Caching
	finish   *finish // nil unless the handle is a Finisher
	borrowed sync.WaitGroup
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

func (h *handler) Open(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "open", func(c *call, n *inode) error {
		flags := int(in.Flags) & treeFlags
		handle, attr, err := h.open(c, n, flags)
		if err == nil {
			h.replyOpen(c, n, attr, handle, flags, out)
		}
		return err
	})
}

func (h *handler) open(c *call, n *inode, flags int) (fs.Handle, fs.Attr, error) {
	at, err := h.table.resolve(c, n.place)
	if err != nil {
		return nil, at.attr, err
	}
	file, ok := at.node.(fs.File)
	if !ok || at.attr.Caching == fs.Frozen && flags&syscall.O_TRUNC != 0 {
		return nil, at.attr, refusal(at.attr.Caching)
	}
	handle, err := file.Open(c, flags)
	return handle, at.attr, err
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
		n := h.replyEntry(c, dir.place, name, view{node, attr, at.renames}, &out.EntryOut)
		h.replyOpen(c, n, attr, handle, flags, &out.OpenOut)
		return nil
	})
}

func (h *handler) replyOpen(c *call, n *inode, attr fs.Attr, handle fs.Handle, flags int, out *gofuse.OpenOut) {
	f := &openFile{handle: handle, inode: n, flags: flags, caching: attr.Caching}
	if finisher, ok := handle.(fs.Finisher); ok {
		f.finish = newFinish(finisher, c.thread)
	}
	out.Fh, out.OpenFlags = h.table.addFile(f), f.kernelFlags()
}

func (f *openFile) kernelFlags() uint32 {
	var flags uint32
	switch f.caching {
	case fs.Live:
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
	h.status("close", f.inode, h.guard(f.handle.Close))
}
