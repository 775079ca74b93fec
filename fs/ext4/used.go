package ext4

import (
	"context"
	"io"
)

// mostDescriptors is four times those of a disk of 1 TiB, in bytes.
const mostDescriptors = 2 << 20

// Used returns the bytes that a filesystem has in use, as df would. It reads only
// the superblock and the groups' descriptors, so the disk may be mounted. What is
// still in its journal alone is left out.
func Used(ctx context.Context, disk io.ReaderAt, size int64) (used int64, err error) {
	i := &Image{disk: disk, blocks: newCache[int64, []byte](1)}
	if i.superblock, err = i.readSuperblock(size); err != nil {
		return 0, err
	}
	if i.groupCount()*i.descriptorSize > mostDescriptors {
		return 0, unsupported("it has %d groups", i.groupCount())
	}
	c, err := i.capacity(ctx)
	return int64(c.Blocks-c.FreeBlocks) * i.blockSize, err
}
