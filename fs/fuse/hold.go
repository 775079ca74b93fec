package fuse

import (
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// settled is how old a file's change time must be before the next change is sure to move it.
const settled = 2 * time.Second

// A holder lets the kernel keep three things of a Live tree, each of which some
// later call checks:
//
//   - a folder's name, but not its attributes;
//   - a file's attributes, but not its name, so that each use by path is current;
//   - a file's content from one open to the next, if its stamp is the same.
type holder struct {
	*handler
	hold time.Duration

	mu     sync.Mutex
	stamps map[uint64]stamp // of the content that a node's page cache may have
}

type stamp struct {
	ino                uint64
	size, mtime, ctime int64
}

func stampOf(attr fs.Attr) stamp {
	return stamp{attr.Ino, attr.Size, attr.Mtime.UnixNano(), attr.Ctime.UnixNano()}
}

func (h *handler) holding(hold time.Duration) gofuse.RawFileSystem {
	if hold == 0 {
		return h
	}
	return &holder{handler: h, hold: hold, stamps: map[uint64]stamp{}}
}

func (h *holder) Lookup(cancel <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	status := h.handler.Lookup(cancel, in, name, out)
	switch {
	case status == gofuse.ENOTDIR:
		// The held folder is a link or a file now. The kernel walks the path again.
		return gofuse.Status(syscall.ESTALE)
	case !status.Ok():
	case out.IsDir():
		out.SetEntryTimeout(h.hold)
	case out.IsRegular():
		out.SetAttrTimeout(h.hold)
	}
	return status
}

func (h *holder) GetAttr(cancel <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	status := h.handler.GetAttr(cancel, in, out)
	if status.Ok() && out.IsRegular() {
		out.SetTimeout(h.hold)
	}
	return status
}

// Access is also what chdir(2) asks.
func (h *holder) Access(cancel <-chan struct{}, in *gofuse.AccessIn) gofuse.Status {
	if status := h.stillThere(cancel, in.InHeader); !status.Ok() {
		return status
	}
	return h.handler.Access(cancel, in)
}

func (h *holder) OpenDir(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	if status := h.stillThere(cancel, in.InHeader); !status.Ok() {
		return status
	}
	return h.handler.OpenDir(cancel, in, out)
}

func (h *holder) stillThere(cancel <-chan struct{}, in gofuse.InHeader) gofuse.Status {
	return h.handler.GetAttr(cancel, &gofuse.GetAttrIn{InHeader: in}, new(gofuse.AttrOut))
}

func (h *holder) Open(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	status := h.handler.Open(cancel, in, out)
	if status.Ok() {
		h.serve(cancel, &in.InHeader, "open", func(c *call, n *inode) error {
			attr, err := h.stat(c, n, h.table.file(out.Fh))
			now := stampOf(attr)
			if err != nil || now != stampOf(h.table.lastAttr(n.place)) {
				// It has changed since the lookup, and reads would stop at the old size.
				h.kernel.InodeNotify(n.id, -1, 0)
			}
			if h.restamp(n.id, now, err == nil && time.Since(attr.Ctime) > settled) {
				out.OpenFlags |= gofuse.FOPEN_KEEP_CACHE
			}
			return nil
		})
	}
	return status
}

// restamp reports whether the last open saw the same stamp, and could trust it.
func (h *holder) restamp(id uint64, now stamp, trusted bool) (same bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	same = trusted && h.stamps[id] == now
	if delete(h.stamps, id); trusted {
		h.stamps[id] = now
	}
	return same
}

func (h *holder) Forget(id, lookups uint64) {
	h.restamp(id, stamp{}, false)
	h.handler.Forget(id, lookups)
}
