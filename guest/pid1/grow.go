package pid1

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const ioctlResize = 0x40086610 // EXT4_IOC_RESIZE_FS

// grow makes the root filesystem fill its device.
func (m *machine) grow() error {
	device, err := os.Open(rootDevice)
	if err != nil {
		return failed("open its disk", err)
	}
	defer func() { _ = device.Close() }()
	superblock := make([]byte, 1024)
	_, readErr := device.ReadAt(superblock, 1024)
	size, seekErr := device.Seek(0, io.SeekEnd)
	if err := errors.Join(readErr, seekErr); err != nil {
		return failed("read its disk", err)
	}
	blockSize, most := growthLimit(superblock)
	blocks := uint64(size) / blockSize
	if blocks > most {
		return fs.Errorf(syscall.EFBIG, "its filesystem can grow to at most %dM", most*blockSize>>20)
	}
	// Under noinit_itable the kernel writes zeros over each new inode table at
	// once, which is a 64th of the new space. They are zeros already.
	if err := remountRoot("init_itable"); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(m.root), ioctlResize, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		// EPERM would pass for a lack of rights.
		err = fs.Errorf(syscall.EIO, "the guest's kernel did not grow its filesystem (%v), which may be damaged; its console says why", errno)
	}
	return errors.Join(err, remountRoot("noinit_itable"))
}

func remountRoot(option string) error {
	return failed("remount its disk", unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_NOATIME, option))
}

// growthLimit returns how many blocks a mounted ext4 has group descriptors for, with
// those that it has set aside. Beyond that the kernel would change to the layout
// meta_bg, and the host could no longer read the disk's commits.
func growthLimit(superblock []byte) (blockSize, blocks uint64) {
	const wide = 0x80 // the feature 64bit
	short := func(at int) uint64 { return uint64(binary.LittleEndian.Uint16(superblock[at:])) }
	long := func(at int) uint64 { return uint64(binary.LittleEndian.Uint32(superblock[at:])) }
	count, first, perGroup, reserved, descriptorSize := long(0x4), long(0x14), long(0x20), short(0xce), uint64(32)
	if long(0x60)&wide != 0 {
		count, descriptorSize = count|long(0x150)<<32, short(0xfe)
	}
	blockSize = 1024 << long(0x18)
	described := blockSize / descriptorSize * perGroup // by one block of descriptors
	return blockSize, first + ((count-first+described-1)/described+reserved)*described
}
