package ext4

import (
	"bytes"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	rootInode     = 2
	resizeInode   = 7
	baseInodeSize = 128
	blockMapSize  = 60
	maxFileBlocks = 1 << 32

	inodeHugeFile   = 0x40000
	inodeExtents    = 0x80000
	inodeInlineData = 0x10000000
)

// An inode is a checked copy of a record of the inode table.
type inode struct {
	number uint32
	raw    []byte
	seed   checksum // of the blocks that it owns
}

func (n *inode) mode() uint32      { return le16(n.raw, 0x0) }
func (n *inode) fileType() uint32  { return n.mode() & syscall.S_IFMT }
func (n *inode) isFolder() bool    { return n.fileType() == syscall.S_IFDIR }
func (n *inode) uid() uint32       { return le16(n.raw, 0x78)<<16 | le16(n.raw, 0x2) }
func (n *inode) gid() uint32       { return le16(n.raw, 0x7a)<<16 | le16(n.raw, 0x18) }
func (n *inode) size() int64       { return join(le32(n.raw, 0x6c), le32(n.raw, 0x4)) }
func (n *inode) links() uint32     { return le16(n.raw, 0x1a) }
func (n *inode) flags() uint32     { return le32(n.raw, 0x20) }
func (n *inode) blockMap() []byte  { return n.raw[0x28:][:blockMapSize] }
func (n *inode) xattrBlock() int64 { return join(le16(n.raw, 0x76), le32(n.raw, 0x68)) }

// fieldsEnd returns where the fields stop and the extended attributes start.
func (n *inode) fieldsEnd() int {
	if len(n.raw) == baseInodeSize {
		return baseInodeSize
	}
	return baseInodeSize + int(le16(n.raw, 0x80))
}

// hasBlocks reports whether the block map really maps blocks, and does not hold
// a short link's target or a device's number.
func (n *inode) hasBlocks() bool {
	return n.fileType() == syscall.S_IFREG || n.isFolder() ||
		n.fileType() == syscall.S_IFLNK && n.size() >= blockMapSize
}

func (n *inode) device() uint64 {
	if n.fileType() != syscall.S_IFCHR && n.fileType() != syscall.S_IFBLK {
		return 0
	}
	if short := le32(n.blockMap(), 0); short != 0 {
		return unix.Mkdev(short>>8&0xff, short&0xff)
	}
	long := le32(n.blockMap(), 4)
	return unix.Mkdev(long>>8&0xfff, long&0xff|long>>12&0xfff00)
}

func (n *inode) time(at, extraAt int) time.Time {
	var extra int64 // nanoseconds, above two more bits of the seconds
	if extraAt+4 <= n.fieldsEnd() {
		extra = int64(le32(n.raw, extraAt))
	}
	return time.Unix(int64(int32(le32(n.raw, at)))+extra&3<<32, extra>>2)
}

func (n *inode) passesChecksum() bool {
	sum := n.seed.addBlanking(n.raw[:baseInodeSize], 0x7c, 2)
	if n.fieldsEnd() < 0x84 {
		return sum.add(n.raw[baseInodeSize:]).low() == le16(n.raw, 0x7c)
	}
	return uint32(sum.addBlanking(n.raw[baseInodeSize:], 2, 2)) == le16(n.raw, 0x82)<<16|le16(n.raw, 0x7c)
}

func (i *Image) attr(n *inode) fs.Attr {
	sectors := join(le16(n.raw, 0x74), le32(n.raw, 0x1c))
	if n.flags()&inodeHugeFile != 0 {
		sectors *= i.blockSize / 512
	}
	return fs.Attr{
		Mode:    n.mode(),
		Ino:     uint64(n.number),
		Size:    n.size(),
		Blocks:  sectors,
		Nlink:   n.links(),
		UID:     n.uid(),
		GID:     n.gid(),
		Rdev:    n.device(),
		Atime:   n.time(0x8, 0x8c),
		Mtime:   n.time(0x10, 0x88),
		Ctime:   n.time(0xc, 0x84),
		Caching: fs.Frozen,
		Jail:    n.number == rootInode,
	}
}

// record returns an inode's bytes in the table, or nil if it is not in use.
func (i *Image) record(number uint32) ([]byte, error) {
	if number == 0 || int64(number) > i.inodeCount() {
		return nil, damaged("there is no inode %d", number)
	}
	g, err := i.group(int64(number-1) / i.inodesPerGroup)
	index := int64(number-1) % i.inodesPerGroup
	if err != nil || index >= g.initialisedInodes {
		return nil, err
	}
	data, err := i.block(g.inodeTable + index/i.inodesPerBlock())
	if err != nil {
		return nil, err
	}
	n := inode{raw: data[index%i.inodesPerBlock()*i.inodeSize:][:i.inodeSize]}
	if n.mode() == 0 {
		return nil, nil
	}
	if n.links() == 0 {
		// A deleted file keeps its inode and its blocks while it is open.
		bitmap, err := i.block(g.inodeBitmap)
		if err != nil || bitmap[index/8]&(1<<(index%8)) == 0 {
			return nil, err
		}
	}
	return n.raw, nil
}

// inodeIfUsed returns nil for an inode that is not in use.
func (i *Image) inodeIfUsed(number uint32) (*inode, error) {
	raw, err := i.record(number)
	if raw == nil {
		return nil, err
	}
	n := &inode{number: number, raw: bytes.Clone(raw), seed: i.seed.addNumber(number).add(raw[0x64:0x68])}
	switch {
	case n.fieldsEnd() > len(raw) || n.fieldsEnd()%4 != 0:
		return nil, damaged("inode %d claims %d bytes of fields", number, n.fieldsEnd())
	case i.checksums && !n.passesChecksum():
		return nil, damaged("inode %d fails its checksum", number)
	case n.size() < 0 || n.size() > maxFileBlocks*i.blockSize:
		return nil, damaged("inode %d claims a size of %d bytes", number, uint64(n.size()))
	case n.flags()&inodeInlineData != 0:
		return nil, damaged("inode %d has inline data, which the filesystem does not allow", number)
	}
	return n, nil
}

func (i *Image) inodeOfType(number, fileType uint32) (*inode, error) {
	n, err := i.inodeIfUsed(number)
	switch {
	case err != nil:
		return nil, err
	case n == nil || n.links() == 0:
		return nil, damaged("inode %d is referred to but not in use", number)
	case n.fileType() != fileType:
		return nil, damaged("inode %d is referred to as type %#o but has type %#o", number, fileType, n.fileType())
	}
	return n, nil
}

// isHidden reports whether an inode is the filesystem's own, and has no name.
func (s *superblock) isHidden(number uint32) bool {
	return number != rootInode && (number < s.firstInode || number == s.orphanInode)
}
