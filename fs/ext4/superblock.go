package ext4

import (
	"fmt"
	"math/bits"
	"strings"
)

const (
	superblockOffset = 1024
	superblockSize   = 1024
	superblockMagic  = 0xef53

	compatSparseSuper2 = 0x200

	incompatFiletype     = 0x2
	incompatRecover      = 0x4
	incompatExtents      = 0x40
	incompat64Bit        = 0x80
	incompatMMP          = 0x100
	incompatFlexBG       = 0x200
	incompatChecksumSeed = 0x2000
	incompatLargeDir     = 0x4000
	incompatSupported    = incompatFiletype | incompatRecover | incompatExtents | incompat64Bit |
		incompatMMP | incompatFlexBG | incompatChecksumSeed | incompatLargeDir

	roCompatSparseSuper   = 0x1
	roCompatGroupChecksum = 0x10
	roCompatBigalloc      = 0x200
	roCompatChecksums     = 0x400
)

// A geometry says how blocks and inodes are numbered.
type geometry struct {
	blockSize      int64
	blockCount     int64
	firstBlock     int64 // of group 0
	blocksPerGroup int64
	inodesPerGroup int64
	inodeSize      int64
	descriptorSize int64
}

func (g *geometry) groupCount() int64 {
	return divideUp(g.blockCount-g.firstBlock, g.blocksPerGroup)
}

func (g *geometry) groupStart(group int64) int64 { return g.firstBlock + group*g.blocksPerGroup }
func (g *geometry) groupOf(block int64) int64    { return (block - g.firstBlock) / g.blocksPerGroup }
func (g *geometry) inodeCount() int64            { return g.groupCount() * g.inodesPerGroup }
func (g *geometry) inodesPerBlock() int64        { return g.blockSize / g.inodeSize }
func (g *geometry) tableBlocks() int64           { return divideUp(g.inodesPerGroup, g.inodesPerBlock()) }

func (g *geometry) descriptorBlocks() int64 {
	return divideUp(g.groupCount()*g.descriptorSize, g.blockSize)
}

// holds reports whether count blocks from start lie past the superblock and
// inside the filesystem.
func (g *geometry) holds(start, count int64) bool {
	return start > g.firstBlock && start <= g.blockCount-count
}

type superblock struct {
	geometry
	groupsPerFlex  int64 // how many groups keep their tables together
	reservedBlocks int64 // for root
	overheadBlocks int64
	growthBlocks   int64 // set aside after the group descriptors

	firstInode   uint32 // those below, but for the root, have no name
	journalInode uint32
	orphanInode  uint32

	needsRecovery bool
	sparseBackups bool
	lazyGroups    bool // descriptors say what is not yet initialised
	checksums     bool
	seed          checksum
}

func (i *Image) readSuperblock(diskSize int64) (superblock, error) {
	if diskSize < superblockOffset+superblockSize {
		return superblock{}, damaged("a disk of %d bytes has no room for a superblock", diskSize)
	}
	raw := make([]byte, superblockSize)
	if err := i.read(raw, superblockOffset); err != nil {
		return superblock{}, err
	}
	if le16(raw, 0x38) != superblockMagic {
		return superblock{}, damaged("the disk has no ext4 superblock")
	}
	compat, incompat, roCompat := le32(raw, 0x5c), le32(raw, 0x60), le32(raw, 0x64)
	s := superblock{
		groupsPerFlex:  1 << min(raw[0x174], 31),
		reservedBlocks: int64(le32(raw, 0x8)),
		overheadBlocks: int64(le32(raw, 0x248)),
		growthBlocks:   int64(le16(raw, 0xce)),
		firstInode:     le32(raw, 0x54),
		journalInode:   le32(raw, 0xe0),
		orphanInode:    le32(raw, 0x280),
		needsRecovery:  incompat&incompatRecover != 0,
		sparseBackups:  roCompat&roCompatSparseSuper != 0,
		lazyGroups:     roCompat&(roCompatGroupChecksum|roCompatChecksums) != 0,
		checksums:      roCompat&roCompatChecksums != 0,
		seed:           freshChecksum.add(raw[0x68:0x78]),
	}
	if incompat&incompatChecksumSeed != 0 {
		s.seed = checksum(le32(raw, 0x270))
	}
	if s.checksums && freshChecksum.add(raw[:0x3fc]) != checksum(le32(raw, 0x3fc)) {
		return superblock{}, damaged("the superblock fails its checksum")
	}
	if err := checkFeatures(compat, incompat, roCompat); err != nil {
		return superblock{}, err
	}
	var err error
	s.geometry, err = parseGeometry(raw, incompat&incompat64Bit != 0, diskSize)
	return s, err
}

func parseGeometry(raw []byte, wide bool, diskSize int64) (geometry, error) {
	shift := le32(raw, 0x18)
	if shift > 2 {
		return geometry{}, unsupported("its blocks are larger than 4 KiB")
	}
	g := geometry{
		blockSize:      1024 << shift,
		blockCount:     int64(le32(raw, 0x4)),
		firstBlock:     int64(le32(raw, 0x14)),
		blocksPerGroup: int64(le32(raw, 0x20)),
		inodesPerGroup: int64(le32(raw, 0x28)),
		inodeSize:      int64(le16(raw, 0x58)),
		descriptorSize: narrowDescriptorSize,
	}
	if wide {
		g.blockCount = join(le32(raw, 0x150), le32(raw, 0x4))
		g.descriptorSize = int64(le16(raw, 0xfe))
	}
	packs := func(size, least int64) bool { return size >= least && g.blockSize%size == 0 }
	switch {
	case g.firstBlock != superblockOffset/g.blockSize:
		return g, damaged("its first group starts at block %d", g.firstBlock)
	case g.blockCount <= g.firstBlock || g.blockCount > diskSize/g.blockSize:
		return g, damaged("it claims %d blocks on a disk of %d bytes", g.blockCount, diskSize)
	case !packs(g.inodeSize, baseInodeSize) || !packs(g.descriptorSize, narrowDescriptorSize):
		return g, damaged("it claims inodes of %d bytes and group descriptors of %d", g.inodeSize, g.descriptorSize)
	case g.blocksPerGroup < 256 || g.blocksPerGroup > 8*g.blockSize || g.blocksPerGroup%8 != 0,
		g.inodesPerGroup < 1 || g.inodesPerGroup > 8*g.blockSize || g.tableBlocks() > g.blocksPerGroup:
		return g, damaged("it claims groups of %d blocks and %d inodes", g.blocksPerGroup, g.inodesPerGroup)
	case g.inodeCount() != int64(le32(raw, 0)):
		return g, damaged("it claims %d inodes, but its groups hold %d", le32(raw, 0), g.inodeCount())
	}
	return g, nil
}

func checkFeatures(compat, incompat, roCompat uint32) error {
	if unknown := incompat &^ incompatSupported; unknown != 0 {
		return unsupported("it uses %s", nameFeatures(unknown, map[uint32]string{
			0x1: "compression", 0x8: "journal_dev", 0x10: "meta_bg", 0x400: "ea_inode",
			0x1000: "dirdata", 0x8000: "inline_data", 0x10000: "encrypt", 0x20000: "casefold",
		}))
	}
	if compat&compatSparseSuper2 != 0 {
		return unsupported("it uses sparse_super2")
	}
	if roCompat&roCompatBigalloc != 0 {
		return unsupported("it uses bigalloc")
	}
	if incompat&incompatFiletype == 0 {
		return unsupported("it lacks filetype")
	}
	return nil
}

// nameFeatures names incompatible features as e2fsprogs does.
func nameFeatures(features uint32, known map[uint32]string) string {
	var names []string
	for ; features != 0; features &= features - 1 {
		bit := bits.TrailingZeros32(features)
		name, ok := known[1<<bit]
		if !ok {
			name = fmt.Sprintf("FEATURE_I%d", bit)
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
