package cas

import (
	"cmp"
	"io"
	"runtime"
	"syscall"

	"harness/cas/internal/fault"
)

const (
	maxHelpers = 8

	// So much of a view's data would push out of the host's cache what is more
	// likely to be read: the guest has a cache of its own.
	minStreamed = 256 << 20 / ChunkSize
)

// An edit is an extent to be read from the source, or known to be zeros.
type edit struct {
	Extent
	zero bool
}

// WriteTree stores base, resized to size, with the changed extents read from
// src. They are sorted and chunk-aligned, except that the last may end at size.
// Several goroutines may read src at once. The tree can be opened as soon as
// WriteTree returns, and is durable after Commit.
func (tx *Tx) WriteTree(base Root, size int64, src io.ReaderAt, changed []Extent) (Root, error) {
	edits := make([]edit, 0, len(changed))
	var end int64
	for _, e := range changed {
		if e.Offset < end || e.Length < 0 || e.Offset > size || e.Length > size-e.Offset ||
			e.Length > 0 && (e.Offset%ChunkSize != 0 || e.Length%ChunkSize != 0 && e.end() != size) {
			return Root{}, fault.Errorf(syscall.EINVAL,
				"the extent of %d bytes at %d is out of order, not aligned to chunks, or outside the tree's %d bytes", e.Length, e.Offset, size)
		}
		if e.Length == 0 {
			continue
		}
		if last := len(edits) - 1; last >= 0 && end == e.Offset {
			edits[last].Length += e.Length
		} else {
			edits = append(edits, edit{Extent: e})
		}
		end = e.end()
	}
	return tx.writeTree(base, size, src, edits)
}

func (tx *Tx) writeTree(base Root, size int64, src io.ReaderAt, edits []edit) (Root, error) {
	s, sh := tx.store, base.shape()
	root := Root{Size: size, Fanout: sh.fanout()}
	if err := cmp.Or(tx.pinTree(base), root.validate()); err != nil {
		return Root{}, err
	}
	defer s.pins.beginWrite()()

	// A tree that shrinks loses its top levels.
	old, height := base.top(), sh.height(size)
	for old.level > height {
		n, err := s.node(old)
		if err != nil {
			return Root{}, err
		}
		old = subtree{n.child(0), old.level - 1}
	}
	chunks := chunksToRead(edits)
	b := &build{store: s, shape: sh, src: src, size: size, shrunk: size < base.Size,
		share: min(max(int64(chunks)*ChunkSize/sharesOfWork, minSharedWork), maxSharedWork)}
	// There are more workers than cores, since some wait for the pack or the source.
	b.helpers.Store(int64(min(runtime.NumCPU(), maxHelpers)))
	if _, isView := src.(layers); isView {
		b.streamed = chunks >= minStreamed
	}
	if b.known = tx.written.Load(); b.known == nil {
		b.written = newChunkSet(chunks)
	}
	root.Hash = b.run(old, height, 0, edits)
	if err := b.failure(); err != nil {
		return Root{}, err
	}
	if b.added.Load() {
		tx.addsData.Store(true)
	}
	if err := tx.pinTree(root); err != nil {
		return Root{}, err
	}
	tx.written.CompareAndSwap(nil, b.written)
	return root, nil
}

func chunksToRead(edits []edit) (chunks uint64) {
	for _, e := range edits {
		if !e.zero {
			chunks += uint64(e.Length / ChunkSize)
		}
	}
	return chunks
}
