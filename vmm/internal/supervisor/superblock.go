package supervisor

import (
	"encoding/binary"
	"fmt"
	"io"
	"syscall"
)

// The features that harness formats a disk with.
const (
	compatible   = 0x4 | 0x8 | 0x10 | 0x20               // has_journal ext_attr resize_inode dir_index
	incompatible = 0x2 | 0x40 | 0x80 | 0x200             // filetype extent 64bit flex_bg
	readOnly     = 0x1 | 0x2 | 0x8 | 0x20 | 0x40 | 0x400 // sparse_super large_file huge_file dir_nlink extra_isize metadata_csum
)

const defaultOptions = 0x4 | 0x8 // user_xattr acl

// needsRecovery is left set by a container that was killed.
const needsRecovery = 0x4

// checkSuperblock is a second line of defence, behind the rule that only this host
// has written the disk. It refuses one that asks for more of the kernel's code, a
// journal on one of the host's devices, or mount options of its own.
func checkSuperblock(disk io.ReaderAt) error {
	const offset, size, magic, journalInode = 1024, 1024, 0xef53, 8
	block := make([]byte, size)
	if _, err := disk.ReadAt(block, offset); err != nil {
		return fmt.Errorf("the disk's superblock could not be read: %w", err)
	}
	field := func(at int) uint32 { return binary.LittleEndian.Uint32(block[at:]) }
	var fault string
	switch {
	case uint16(field(0x38)) != magic:
		fault = "holds no ext4 filesystem"
	case field(0x18) != 2:
		fault = "has blocks of another size than 4 KiB"
	case field(0x5c)&^compatible != 0 || field(0x60)&^(incompatible|needsRecovery) != 0 || field(0x64)&^readOnly != 0:
		fault = "has ext4 features that harness did not give it"
	case field(0x5c)&0x4 == 0 || field(0xe0) != journalInode || field(0xe4) != 0:
		fault = "lacks its journal"
	case block[0x200] != 0 || field(0x100)&^defaultOptions != 0:
		fault = "has mount options of its own"
	default:
		return nil
	}
	return fmt.Errorf("the disk %s, so the host will not mount it; run it in a VM: %w", fault, syscall.EUCLEAN)
}
