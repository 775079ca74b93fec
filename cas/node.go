package cas

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"syscall"

	"harness/cas/internal/fault"
)

const (
	nodeHeader     = 1 + 8
	hashSize       = len(Hash{})
	nodeCacheSlots = 1 << 15
)

// A node is its own encoding: its level, a bitmap of the children that are not
// zeros, and their hashes. The nil node has only zeros under it.
type node []byte

// appendNode appends nothing if every child is zeros.
func appendNode(dst []byte, level uint8, children []Hash) node {
	var present uint64
	for i, child := range children {
		if !child.IsZero() {
			present |= 1 << i
		}
	}
	if present == 0 {
		return dst
	}
	dst = binary.BigEndian.AppendUint64(append(dst, level), present)
	for i := range children {
		if present&(1<<i) != 0 {
			dst = append(dst, children[i][:]...)
		}
	}
	return dst
}

func parseNode(b []byte, t subtree) (node, error) {
	if len(b) <= nodeHeader || b[0] != t.level || len(b) != nodeHeader+bits.OnesCount64(node(b).present())*hashSize {
		return nil, fault.Errorf(syscall.EIO, "%s is not a node of level %d", t.hash, t.level)
	}
	return b, nil
}

func (n node) present() uint64 {
	if n == nil {
		return 0
	}
	return binary.BigEndian.Uint64(n[1:])
}

func (n node) child(i int) Hash {
	present := n.present()
	if present&(1<<i) == 0 {
		return Hash{}
	}
	return Hash(n[nodeHeader+bits.OnesCount64(present&(1<<i-1))*hashSize:])
}

// A nodeCache has one slot for each value of a few bits of the hash. It takes
// no lock, which matters because every read of a chunk passes several nodes.
type nodeCache [nodeCacheSlots]atomic.Pointer[cachedNode]

type cachedNode struct {
	subtree subtree
	node    node
}

func (c *nodeCache) slot(h Hash) *atomic.Pointer[cachedNode] {
	return &c[binary.BigEndian.Uint32(h[:])%nodeCacheSlots]
}

// node loads a subtree's node, through the cache.
func (s *Store) node(t subtree) (node, error) {
	if t.hash.IsZero() {
		return nil, nil
	}
	slot := s.nodes.slot(t.hash)
	if cached := slot.Load(); cached != nil && cached.subtree == t {
		return cached.node, nil
	}
	buf := s.buffers.Get().(*[ChunkSize]byte)
	defer s.buffers.Put(buf)
	content, err := s.objects.Read(t.id(), buf)
	if err != nil {
		return nil, err
	}
	n, err := parseNode(append([]byte(nil), content...), t)
	if err == nil {
		slot.Store(&cachedNode{t, n})
	}
	return n, err
}

// children sets dst to the subtrees one below level. A subtree that is lower
// than that, as in a tree that has grown, is its own first child.
func (s *Store) children(dst []subtree, t subtree, level uint8) error {
	var n node
	if t.level == level {
		var err error
		if n, err = s.node(t); err != nil {
			return err
		}
	}
	for i := range dst {
		dst[i] = subtree{n.child(i), level - 1}
	}
	if t.level < level {
		dst[0] = t
	}
	return nil
}
