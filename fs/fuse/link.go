package fuse

import (
	"context"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// The kernel keeps a link's target with its node, and may cut it to the size
// that it was told, which could turn "..x" into "..". So a node's size never
// changes, and no longer target is given out for it. A link that may change, or
// move to another depth, gets a new node once its target has been read.

// A linkText is what one of the kernel's nodes stands for, if it is a link.
type linkText struct {
	target string // as the tree gave it at the lookup
	known  bool   // if not, the tree is asked when the link is read
	size   int
	// lasting says that the kernel may follow it again without asking.
	lasting bool
}

// examineLink describes what was just found in dir.
func (h *handler) examineLink(ctx context.Context, dir *place, found view) linkText {
	attr := found.attr
	text := linkText{size: int(max(attr.Size, 0))}
	link, ok := found.node.(fs.Link)
	switch {
	case !ok || attr.Type() != syscall.S_IFLNK || attr.Caching == fs.Direct:
	case attr.Steady && h.steady != nil:
		text.lasting = true
	default:
		var err error
		text.target, err = link.Readlink(ctx)
		text.known = err == nil
		text.lasting = text.known && attr.Caching == fs.Frozen && h.table.lastAttr(dir).Caching == fs.Frozen
	}
	return text
}

// shows reports whether n may go on to stand for a link. The table's lock is held.
func (n *inode) shows(text linkText) bool {
	return n.link == text && (text.lasting || text.known && !n.followed)
}

func (t *table) noteFollowed(n *inode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.followed = true
}

func (h *handler) Readlink(cancel <-chan struct{}, in *gofuse.InHeader) (target []byte, status gofuse.Status) {
	status = h.serve(cancel, in, "readlink", func(c *call, n *inode) error {
		h.table.noteFollowed(n)
		text, err := h.target(c, n)
		if err == nil {
			text, err = h.table.climb(c, n.place, text)
		}
		switch {
		case err != nil:
			return err
		case len(text) >= syscall.PathMax:
			return syscall.ENAMETOOLONG
		case len(text) > n.link.size:
			return syscall.ESTALE // the kernel looks the path up again
		}
		target = []byte(text)
		return nil
	})
	return target, status
}

// target returns what the tree says that the link n points to.
func (h *handler) target(ctx context.Context, n *inode) (string, error) {
	if n.link.known {
		return n.link.target, nil
	}
	at, err := h.table.resolve(ctx, n.place)
	if at.gone {
		at, err = h.table.successor(ctx, n.place)
	}
	if err != nil {
		return "", err
	}
	link, ok := at.node.(fs.Link)
	if !ok || at.attr.Type() != syscall.S_IFLNK {
		return "", syscall.EINVAL
	}
	if n.link.lasting {
		return h.steady.read(ctx, n.id, link)
	}
	return link.Readlink(ctx)
}

// steadyLinks are the Steady links whose targets the kernel has.
type steadyLinks struct {
	forgetting sync.Mutex // nobody is done until the kernel has forgotten

	mu      sync.Mutex
	changes uint64
	nodes   map[uint64]bool
}

// read returns a target that is either current, or about to be forgotten.
func (s *steadyLinks) read(ctx context.Context, id uint64, link fs.Link) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		before := s.changes
		s.mu.Unlock()
		target, err := link.Readlink(ctx)
		s.mu.Lock()
		if err != nil {
			return "", err
		}
		if s.changes == before {
			s.nodes[id] = true
			return target, nil
		}
	}
}

func (s *steadyLinks) forget(kernel *gofuse.Server) {
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	s.mu.Lock()
	nodes := s.nodes
	s.changes, s.nodes = s.changes+1, map[uint64]bool{}
	s.mu.Unlock()
	for id := range nodes {
		// This waits for an answer that is on its way. It fails only for a
		// node, or a mount, that the kernel no longer has.
		kernel.InodeNotify(id, 0, 0)
	}
}
