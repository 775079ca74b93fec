package cas

import (
	"cmp"
	"errors"
	"iter"
)

// Diff yields the ranges of chunks in which a and b differ, in order and merged.
// The shorter counts as padded with zeros. Shared subtrees are not read, so the
// cost follows what changed. An error ends the sequence.
func (s *Store) Diff(a, b Root) iter.Seq2[Extent, error] {
	return func(yield func(Extent, error) bool) {
		treeA, treeB := s.OpenTree(a), s.OpenTree(b)
		d := differ{store: s, size: max(a.Size, b.Size), yield: yield}
		defer func() { _, _ = treeA.Close(), treeB.Close() }()
		switch err := cmp.Or(treeA.invalid, treeB.invalid); {
		case err != nil:
			d.err = err
		case a.shape() == b.shape():
			d.compare(a.top(), b.top(), a.shape(), a.shape().height(d.size), 0)
		default:
			d.merge(treeA, treeB)
		}
		if d.err != nil {
			yield(Extent{}, d.err)
		} else {
			d.emit()
		}
	}
}

type differ struct {
	store   *Store
	size    int64
	yield   func(Extent, error) bool
	open    Extent // differs, and may still grow
	stopped bool
	err     error
}

func (d *differ) done() bool { return d.stopped || d.err != nil }

func (d *differ) emit() {
	if d.open.Length > 0 && !d.stopped {
		d.stopped = !d.yield(d.open, nil)
	}
}

func (d *differ) add(offset int64) {
	if offset != d.open.end() {
		d.emit()
		d.open = Extent{Offset: offset}
	}
	d.open.Length += min(ChunkSize, d.size-offset)
}

func (d *differ) compare(a, b subtree, sh shape, level uint8, start int64) {
	if d.done() || a == b || a.hash.IsZero() && b.hash.IsZero() {
		return
	}
	if level == 0 {
		d.add(start)
		return
	}
	var underA, underB [maxFanout]subtree
	d.err = errors.Join(d.store.children(underA[:sh.fanout()], a, level), d.store.children(underB[:sh.fanout()], b, level))
	for i := range sh.fanout() {
		d.compare(underA[i], underB[i], sh, level-1, start+int64(i)*sh.span(level-1))
	}
}

// merge compares trees of different fan-outs, which share no nodes.
func (d *differ) merge(treeA, treeB *Tree) {
	nextA, stopA := iter.Pull2(treeA.Chunks(0))
	defer stopA()
	nextB, stopB := iter.Pull2(treeB.Chunks(0))
	defer stopB()
	pull := func(next func() (Chunk, error, bool)) Chunk {
		chunk, err, ok := next()
		d.err = cmp.Or(d.err, err)
		if !ok {
			chunk.Offset = d.size
		}
		return chunk
	}
	for a, b := pull(nextA), pull(nextB); !d.done() && min(a.Offset, b.Offset) < d.size; {
		offset := min(a.Offset, b.Offset)
		if a != b {
			d.add(offset)
		}
		if a.Offset == offset {
			a = pull(nextA)
		}
		if b.Offset == offset {
			b = pull(nextB)
		}
	}
}
