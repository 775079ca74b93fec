package machine

import (
	"io"
	"iter"

	"harness/cas"
	"harness/fs/ext4"
)

// WriteDisk stores a sealed disk without the blocks that its filesystem has
// freed. Firecracker's drive has no discard, so nothing else would drop them.
//
// The disk itself says whether it was frozen. A guest that lies there, or about
// its free blocks, loses only what it could have overwritten.
func WriteDisk(tx *cas.Tx, disk *cas.View) (cas.Root, error) {
	return disk.WriteTrimmed(tx, func(base, sealed io.ReaderAt, written []cas.Extent) iter.Seq[cas.Extent] {
		changed := make([]ext4.Extent, len(written))
		for i, extent := range written {
			changed[i] = ext4.Extent(extent)
		}
		return func(yield func(cas.Extent) bool) {
			for free := range ext4.Unused(base, sealed, disk.Size(), changed) {
				if !yield(cas.Extent(free)) {
					return
				}
			}
		}
	})
}
