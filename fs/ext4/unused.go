package ext4

import (
	"io"
	"iter"
)

const (
	usualBlockSize = 4096
	stateOffset    = superblockOffset + 0x3a
	stateClean     = 1 // unmounted or journalled, and no error has been found
)

// Unused yields, in order, the free blocks of each group that has changed since
// before, which is an earlier state of the disk. They can be zeroed, as by a discard.
//
// It yields only what is certain, and so it has no error to report. It yields nothing of a
// filesystem that is neither frozen nor unmounted, has errors, or lacks checksums or
// the usual sizes. It passes over a group whose tables are damaged.
func Unused(before, after io.ReaderAt, size int64, changed []Extent) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		if len(changed) == 0 {
			return
		}
		i := openSettled(after, size)
		if i == nil {
			return
		}
		if openSettled(before, size) == nil {
			changed = []Extent{{Length: size}} // nothing could be told of it
		}
		written := changedBlocks(i, i, changed)
		for number := range i.groupCount() {
			start := i.groupStart(number)
			count := min(i.blocksPerGroup, i.blockCount-start)
			g, err := i.group(number)
			if err != nil || !written.touch(g.blockBitmap, 1) && !written.touch(start, count) {
				continue
			}
			bitmap, _ := i.blockBitmap(number)
			for free := range clearRuns(bitmap, min(count, 8*int64(len(bitmap)))) {
				if !yield(Extent{Offset: (start + free.start) * i.blockSize, Length: (free.end - free.start) * i.blockSize}) {
					return
				}
			}
		}
	}
}

// openSettled reads only the superblock. It returns nil unless the bitmaps on
// the disk are the truth, and are few enough to go through.
func openSettled(disk io.ReaderAt, size int64) *Image {
	i := &Image{disk: disk, blocks: newCache[int64, []byte](cachedBlocks)}
	var err error
	i.superblock, err = i.readSuperblock(size)
	state := make([]byte, 2)
	if err != nil || i.read(state, stateOffset) != nil || le16(state, 0) != stateClean || i.needsRecovery || !i.checksums ||
		i.blockSize != usualBlockSize || i.blocksPerGroup != 8*usualBlockSize {
		return nil
	}
	return i
}

func (s spans) touch(start, count int64) bool {
	for range s.within(start, count) {
		return true
	}
	return false
}

// clearRuns yields the runs of zeros among a bitmap's first bits.
func clearRuns(bitmap []byte, bits int64) iter.Seq[span] {
	// skip returns the first bit from at on that differs from those of fill.
	skip := func(at int64, fill byte) int64 {
		for at < bits && (bitmap[at/8]^fill)>>(at%8)&1 == 0 {
			if bitmap[at/8] == fill {
				at |= 7
			}
			at++
		}
		return min(at, bits)
	}
	return func(yield func(span) bool) {
		for start := skip(0, 0xff); start < bits; {
			end := skip(start, 0)
			if !yield(span{start, end}) {
				return
			}
			start = skip(end, 0xff)
		}
	}
}
