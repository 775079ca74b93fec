package cas

import (
	"errors"
	"io"
	"iter"
	"sync/atomic"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/object"
)

// A Tree reads the content of a root.
type Tree struct {
	store   *Store
	root    Root
	invalid error
	closed  atomic.Bool
}

// A Chunk is a stored piece of a tree.
type Chunk struct {
	Offset int64
	Hash   Hash
}

// OpenTree keeps the root from GC until Close. It reads nothing, so a root
// that is invalid or not stored fails when it is read.
func (s *Store) OpenTree(root Root) *Tree {
	t := &Tree{store: s, root: root, invalid: root.validate()}
	if t.invalid == nil {
		s.pins.addTree(root)
	}
	return t
}

// Root returns the root that the tree was opened with.
func (t *Tree) Root() Root { return t.root }

// Size returns the length of the content.
func (t *Tree) Size() int64 { return t.root.Size }

// Close may be called more than once.
func (t *Tree) Close() error {
	if !t.closed.Swap(true) && t.invalid == nil {
		t.store.pins.removeTree(t.root)
	}
	return nil
}

func (t *Tree) usable() error {
	if t.closed.Load() {
		return fault.Closed("tree")
	}
	return t.invalid
}

// ReadAt is io.ReaderAt. Damage is EIO, with the chunk's hash in the text.
func (t *Tree) ReadAt(p []byte, off int64) (int, error) {
	if err := t.usable(); err != nil {
		return 0, err
	}
	return readClipped(p, off, t.root.Size, func(p []byte) error {
		return t.store.readTree(p, off, t.root)
	})
}

// readClipped gives fill the part of p that lies within size, and answers as
// io.ReaderAt does.
func readClipped(p []byte, off, size int64, fill func([]byte) error) (int, error) {
	if off < 0 {
		return 0, fault.Errorf(syscall.EINVAL, "cannot read at the negative offset %d", off)
	}
	n := int(min(int64(len(p)), max(size-off, 0)))
	if n > 0 {
		if err := fill(p[:n]); err != nil {
			return 0, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// read fills p from the offset off within t.
func (s *Store) read(p []byte, off int64, t subtree, sh shape) error {
	if t.hash.IsZero() {
		clear(p)
		return nil
	}
	if t.level == 0 {
		return s.readInChunk(p, off, t)
	}
	n, err := s.node(t)
	span := sh.span(t.level - 1)
	for err == nil && len(p) > 0 {
		part := p[:min(int64(len(p)), span-off%span)]
		err = s.read(part, off%span, subtree{n.child(int(off / span)), t.level - 1}, sh)
		p, off = p[len(part):], off+int64(len(part))
	}
	return err
}

func (s *Store) readInChunk(p []byte, off int64, chunk subtree) error {
	if len(p) == ChunkSize {
		_, err := s.objects.Read(chunk.id(), (*[ChunkSize]byte)(p))
		return err
	}
	buf := s.buffers.Get().(*[ChunkSize]byte)
	defer s.buffers.Put(buf)
	_, err := s.objects.Read(chunk.id(), buf)
	copy(p, buf[off:])
	return err
}

// ReadChunk returns the 4 KiB whose SHA-256 is hash, or ENOENT. A tree's last
// chunk is padded with zeros.
func (s *Store) ReadChunk(hash Hash) ([]byte, error) {
	content, err := s.readChunk(hash)
	if damage, ok := errors.AsType[*object.DamageError](err); ok && damage.Missing {
		return nil, fault.Errorf(syscall.ENOENT, "the store has no chunk %s", hash)
	}
	return content, err
}

// Chunks yields the stored chunks whose offset is from or more, in order.
// Chunks of zeros are not stored. An error ends the sequence.
func (t *Tree) Chunks(from int64) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		if err := t.usable(); err != nil {
			yield(Chunk{}, err)
			return
		}
		t.store.chunks(t.root.top(), t.root.shape(), 0, from, yield)
	}
}

func (s *Store) chunks(t subtree, sh shape, start, from int64, yield func(Chunk, error) bool) bool {
	if t.hash.IsZero() || start+sh.span(t.level)-ChunkSize < from {
		return true
	}
	if t.level == 0 {
		return yield(Chunk{start, t.hash}, nil)
	}
	n, err := s.node(t)
	if err != nil {
		yield(Chunk{}, err)
		return false
	}
	for i := range sh.fanout() {
		if !s.chunks(subtree{n.child(i), t.level - 1}, sh, start+int64(i)*sh.span(t.level-1), from, yield) {
			return false
		}
	}
	return true
}
