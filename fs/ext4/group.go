package ext4

import (
	"context"

	"harness/fs"
)

const (
	narrowDescriptorSize = 32

	groupInodesUninitialised = 0x1
	groupBlocksUninitialised = 0x2
)

// A group is the descriptor of a block group.
type group struct {
	blockBitmap, inodeBitmap, inodeTable int64
	freeBlocks, freeInodes               uint32
	// Past the initialised inodes, the table holds whatever was on the disk.
	initialisedInodes int64
	hasBlockBitmap    bool
	bitmapChecksum    uint32 // its low half
}

func (i *Image) group(number int64) (group, error) {
	offset := number * i.descriptorSize
	data, err := i.block(i.firstBlock + 1 + offset/i.blockSize)
	if err != nil {
		return group{}, err
	}
	stored := data[offset%i.blockSize:][:i.descriptorSize]
	if i.checksums && i.seed.addNumber(uint32(number)).addBlanking(stored, 0x1e, 2).low() != le16(stored, 0x1e) {
		return group{}, damaged("the descriptor of group %d fails its checksum", number)
	}
	var padded [2 * narrowDescriptorSize]byte // a narrow one has no high halves
	raw := padded[:]
	copy(raw, stored)
	g := group{
		blockBitmap:       join(le32(raw, 0x20), le32(raw, 0x0)),
		inodeBitmap:       join(le32(raw, 0x24), le32(raw, 0x4)),
		inodeTable:        join(le32(raw, 0x28), le32(raw, 0x8)),
		freeBlocks:        le16(raw, 0x2c)<<16 | le16(raw, 0xc),
		freeInodes:        le16(raw, 0x2e)<<16 | le16(raw, 0xe),
		initialisedInodes: i.inodesPerGroup,
		hasBlockBitmap:    true,
		bitmapChecksum:    le16(raw, 0x18),
	}
	if i.lazyGroups {
		flags := le16(raw, 0x12)
		g.hasBlockBitmap = flags&groupBlocksUninitialised == 0
		g.initialisedInodes -= int64(le16(raw, 0x32)<<16 | le16(raw, 0x1c))
		if flags&groupInodesUninitialised != 0 {
			g.initialisedInodes = 0
		}
	}
	if !i.holds(g.inodeTable, i.tableBlocks()) || !i.holds(g.blockBitmap, 1) || !i.holds(g.inodeBitmap, 1) ||
		g.initialisedInodes < 0 {
		return group{}, damaged("the tables of group %d are outside the filesystem", number)
	}
	return g, nil
}

// blockBitmap returns nil for a group whose bitmap was never written.
func (i *Image) blockBitmap(number int64) ([]byte, error) {
	g, err := i.group(number)
	if err != nil || !g.hasBlockBitmap {
		return nil, err
	}
	bitmap, err := i.block(g.blockBitmap)
	if err != nil {
		return nil, err
	}
	bitmap = bitmap[:i.blocksPerGroup/8]
	if i.checksums && i.seed.add(bitmap).low() != g.bitmapChecksum {
		return nil, damaged("the block bitmap of group %d fails its checksum", number)
	}
	return bitmap, nil
}

// hasSuperblock reports whether a group starts with the superblock and the
// descriptors, or with a backup of them.
func (s *superblock) hasSuperblock(group int64) bool {
	if group == 0 || !s.sparseBackups {
		return true
	}
	for _, base := range []int64{3, 5, 7} {
		power := int64(1)
		for power < group {
			power *= base
		}
		if power == group {
			return true
		}
	}
	return false
}

// capacity adds up the groups, since the totals in the superblock of a mounted
// filesystem are out of date.
func (i *Image) capacity(ctx context.Context) (fs.Capacity, error) {
	c := fs.Capacity{
		BlockSize: uint32(i.blockSize),
		Blocks:    uint64(max(i.blockCount-i.overheadBlocks, 0)),
		Files:     uint64(i.inodeCount()),
	}
	for number := range i.groupCount() {
		if err := ctx.Err(); err != nil {
			return fs.Capacity{}, err
		}
		g, err := i.group(number)
		if err != nil {
			return fs.Capacity{}, err
		}
		c.FreeBlocks += uint64(g.freeBlocks)
		c.FreeFiles += uint64(g.freeInodes)
	}
	c.FreeBlocks, c.FreeFiles = min(c.FreeBlocks, c.Blocks), min(c.FreeFiles, c.Files)
	c.AvailableBlocks = c.FreeBlocks - min(c.FreeBlocks, uint64(i.reservedBlocks))
	return c, nil
}
