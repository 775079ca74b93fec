package cas

import (
	"math/bits"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/object"
)

// ChunkSize is the unit of storing and sharing.
const ChunkSize = object.ChunkSize

const (
	defaultFanout = 8
	maxFanout     = 64
	maxTreeSize   = 1 << 50
)

// A Root names the whole content of a file. Equal content at the same fan-out
// has equal roots, however it was written.
type Root struct {
	Hash   Hash  `json:"hash"`
	Size   int64 `json:"size"`
	Fanout int   `json:"fanout"`
}

// An Extent is a range of bytes.
type Extent struct {
	Offset, Length int64
}

func (e Extent) end() int64 { return e.Offset + e.Length }

// Empty returns the root of size zero bytes. Every store has it.
func Empty(size int64) Root { return Root{Size: size, Fanout: defaultFanout} }

func (r Root) validate() error {
	if r.Size < 0 || r.Size > maxTreeSize {
		return fault.Errorf(syscall.EINVAL, "a tree cannot have %d bytes; the limit is 1 PiB", r.Size)
	}
	if r.Fanout == 0 && r.Hash.IsZero() {
		return nil
	}
	if r.Fanout < 2 || r.Fanout > maxFanout || r.Fanout&(r.Fanout-1) != 0 {
		return fault.Errorf(syscall.EINVAL, "a tree cannot have a fan-out of %d; it takes a power of two up to %d", r.Fanout, maxFanout)
	}
	return nil
}

// A shape is the binary logarithm of a fan-out.
type shape uint8

func (r Root) shape() shape {
	if r.Fanout == 0 {
		r.Fanout = defaultFanout
	}
	return shape(bits.TrailingZeros(uint(r.Fanout)))
}

func (s shape) fanout() int { return 1 << s }

// span is the bytes under a subtree of that level.
func (s shape) span(level uint8) int64 { return ChunkSize << (uint(s) * uint(level)) }

// height is the lowest level that spans size.
func (s shape) height(size int64) (level uint8) {
	for s.span(level) < size {
		level++
	}
	return level
}

// A subtree is a chunk at level 0, and above that a node.
type subtree struct {
	hash  Hash
	level uint8
}

func (t subtree) id() object.ID { return object.ID{Level: t.level, Hash: t.hash} }

// top is the subtree of a valid root.
func (r Root) top() subtree { return subtree{r.Hash, r.shape().height(r.Size)} }
