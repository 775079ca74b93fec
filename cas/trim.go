package cas

import (
	"io"
	"iter"
	"slices"
	"syscall"

	"harness/cas/internal/fault"
)

// Unused yields parts of a sealed disk whose content does not matter, sorted and
// in whole chunks. The sealed disk differs from its base only where it was written.
type Unused func(base, sealed io.ReaderAt, written []Extent) iter.Seq[Extent]

// WriteTrimmed is WriteSealed with zeros for what is unused, which it never reads.
func (v *View) WriteTrimmed(tx *Tx, unused Unused) (Root, error) {
	return v.writeSealed(tx, func(sealed layers, edits []edit) ([]edit, error) {
		written := make([]Extent, len(edits))
		for i, edit := range edits {
			written[i] = edit.Extent
		}
		holes, err := worthZeroing(unused(sealed.base, sealed, written), sealed.base, edits)
		return punch(edits, holes), err
	})
}

// worthZeroing keeps the extents that hold something, so that they are no more
// than the chunks of the disk, however many are offered.
func worthZeroing(offered iter.Seq[Extent], base *Tree, edits []edit) (holes []Extent, err error) {
	var end int64
	stored := int64(-1) // the base's first chunk at or after an earlier extent
	for e := range offered {
		if e.Offset < end || e.Length <= 0 || e.Length > base.Size()-e.Offset || (e.Offset|e.Length)%ChunkSize != 0 {
			return nil, fault.Errorf(syscall.EINVAL, "the unused extent of %d bytes at %d is out of order, not whole chunks, or outside the disk", e.Length, e.Offset)
		}
		end = e.end()
		if stored < e.Offset {
			stored = firstStored(base, e.Offset)
		}
		if stored < end || slices.ContainsFunc(overlapping(edits, e.Offset, end), func(e edit) bool { return !e.zero }) {
			holes = append(holes, e)
		}
	}
	return holes, nil
}

// firstStored returns the tree's size if it has no chunk from there on, or is
// damaged there: that must not fail a write which need not touch the damage.
func firstStored(t *Tree, from int64) int64 {
	for chunk, err := range t.Chunks(from) {
		if err == nil {
			return chunk.Offset
		}
	}
	return t.Size()
}

// punch returns the edits with zeros in the holes.
func punch(edits []edit, holes []Extent) (all []edit) {
	for _, hole := range holes {
		for len(edits) > 0 && edits[0].Offset < hole.end() {
			e := edits[0]
			if e.Offset < hole.Offset {
				all = append(all, edit{Extent{e.Offset, min(e.end(), hole.Offset) - e.Offset}, e.zero})
			}
			if e.end() > hole.end() {
				edits[0].Extent = Extent{hole.end(), e.end() - hole.end()}
			} else {
				edits = edits[1:]
			}
		}
		all = append(all, edit{hole, true})
	}
	return append(all, edits...)
}
