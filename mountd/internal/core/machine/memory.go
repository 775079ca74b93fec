package machine

import (
	"io"
	"iter"

	"harness/cas"
	"harness/vmm"
)

// freedLimit is the most freed memory that a commit keeps because the VMM's
// memory file has it. Dropping it takes a new VMM, as the old one would go on
// reading the file there, and puts the commit further from that file for staging.
const freedLimit = 16 << 20

// fileHoldsMuchFreed reports whether dropping the reverted pages is worth a new VMM.
func (c *capture) fileHoldsMuchFreed() bool {
	var size int64
	for _, err := range storedIn(c.machine.file, c.Reverted) {
		if size += cas.ChunkSize; err != nil || size > freedLimit {
			return err == nil
		}
	}
	return false
}

// writeMemory stores the very bytes that the guest goes on with: those of this
// VMM or, if it is stale, of a new one, in which all that was freed is zeros.
func (c *capture) writeMemory(tx *cas.Tx) (cas.Root, error) {
	m := c.machine
	changed := make([]cas.Extent, len(c.Changed))
	for i, extent := range c.Changed {
		changed[i] = cas.Extent(extent)
	}
	root, err := tx.WriteTree(m.memory.Root(), m.shape.Memory, c.Memory, changed)
	if err != nil {
		return root, err
	}
	// The guest needs none of that, so damage or a missing remote there fails no commit.
	smaller, err := c.dropFreed(tx, root)
	if err != nil {
		m.pool.warnIf(err, "leaving freed memory out of a commit failed")
		return root, nil
	}
	return smaller, nil
}

func (c *capture) dropFreed(tx *cas.Tx, root cas.Root) (cas.Root, error) {
	m := c.machine
	root, err := m.pool.zero(tx, root, c.Zeroed)
	if err != nil {
		return root, err
	}
	if c.Stale {
		return m.pool.zero(tx, root, c.Reverted)
	}
	return m.pool.revert(tx, root, m.file, c.Reverted)
}

// zero returns the tree with zeros in those extents.
func (p *Pool) zero(tx *cas.Tx, root cas.Root, extents []vmm.Extent) (cas.Root, error) {
	tree := p.config.Store.OpenTree(root)
	defer tree.Close()
	var stored []cas.Extent
	for offset, err := range storedIn(tree, extents) {
		if err != nil {
			return root, err
		}
		stored = append(stored, cas.Extent{Offset: offset, Length: cas.ChunkSize})
	}
	return rewrite(tx, root, zeros{}, stored)
}

// revert returns the tree with the file's content in those extents.
func (p *Pool) revert(tx *cas.Tx, root cas.Root, file *cas.Tree, extents []vmm.Extent) (cas.Root, error) {
	if len(extents) == 0 {
		return root, nil
	}
	var both []cas.Extent
	for differing, err := range p.config.Store.Diff(file.Root(), root) {
		if err != nil {
			return root, err
		}
		end := differing.Offset + differing.Length
		for len(extents) > 0 && extents[0].Offset+extents[0].Length <= differing.Offset {
			extents = extents[1:]
		}
		for _, e := range extents {
			if e.Offset >= end {
				break
			}
			start := max(e.Offset, differing.Offset)
			both = append(both, cas.Extent{Offset: start, Length: min(e.Offset+e.Length, end) - start})
		}
	}
	return rewrite(tx, root, file, both)
}

func rewrite(tx *cas.Tx, root cas.Root, from io.ReaderAt, extents []cas.Extent) (cas.Root, error) {
	if len(extents) == 0 {
		return root, nil
	}
	return tx.WriteTree(root, root.Size, from, extents)
}

// storedIn yields the offsets of a tree's chunks that lie in the extents and are not zeros.
func storedIn(tree *cas.Tree, extents []vmm.Extent) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		var next int64 // nothing is stored from the last extent up to here
		for _, e := range extents {
			end := e.Offset + e.Length
			if end <= next {
				continue
			}
			next = tree.Size()
			for chunk, err := range tree.Chunks(e.Offset) {
				if err == nil && chunk.Offset >= end {
					next = chunk.Offset
					break
				}
				if !yield(chunk.Offset, err) {
					return
				}
			}
		}
	}
}

type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}
