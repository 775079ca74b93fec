package pages

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"harness/vmm"
)

// Private lists the pages from base on that are in memory or in swap and are
// not a file's own: those that were written.
func Private(pid int, base uintptr, size int64) ([]vmm.Extent, error) {
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	private, err := scanPagemap(pagemap, base, size)
	if errors.Is(err, syscall.ENOTTY) {
		return readPagemap(pagemap, base, size)
	}
	if err == nil {
		// A scan finds nothing in a process that has ended, where a read fails.
		_, err = pagemap.ReadAt(make([]byte, entrySize), 0)
	}
	return private, err
}

// The PAGEMAP_SCAN interface of Linux 6.7, which skips what was never touched.
const (
	pagemapScan = 0xc0606610

	pageIsFile    = 1 << 2
	pageIsPresent = 1 << 3
	pageIsSwapped = 1 << 4
)

type scanRequest struct {
	size, flags, start, end, walkEnd uint64
	regions                          *scanRegion
	regionCount, maxPages            uint64
	inverted, allOf, anyOf, returned uint64
}

type scanRegion struct{ start, end, _ uint64 }

func scanPagemap(pagemap *os.File, base uintptr, size int64) ([]vmm.Extent, error) {
	regions := make([]scanRegion, 2048)
	request := scanRequest{
		size: uint64(unsafe.Sizeof(scanRequest{})), start: uint64(base), end: uint64(base) + uint64(size),
		regions: &regions[0], regionCount: uint64(len(regions)),
		inverted: pageIsFile, allOf: pageIsFile, anyOf: pageIsPresent | pageIsSwapped,
	}
	var private []vmm.Extent
	for {
		n, _, errno := syscall.Syscall(syscall.SYS_IOCTL, pagemap.Fd(), pagemapScan, uintptr(unsafe.Pointer(&request)))
		runtime.KeepAlive(pagemap)
		if errno != 0 {
			return nil, os.NewSyscallError("PAGEMAP_SCAN", errno)
		}
		for _, region := range regions[:n] {
			private = Extend(private, int64(region.start-uint64(base)), int64(region.end-region.start))
		}
		// Some kernels leave walkEnd behind the last region that they returned.
		if int(n) < len(regions) {
			return private, nil
		}
		request.start = regions[n-1].end
	}
}

const entrySize = 8 // in a pagemap

func isPrivate(entry uint64) bool {
	const isFile, isSwapped, isPresent = 1 << 61, 1 << 62, 1 << 63
	return entry&(isPresent|isSwapped) != 0 && entry&isFile == 0
}

func readPagemap(pagemap *os.File, base uintptr, size int64) ([]vmm.Extent, error) {
	var private []vmm.Extent
	buffer := make([]byte, 256<<10)
	for offset := int64(0); offset < size; {
		entries := buffer[:min(int64(len(buffer)), (size-offset)/vmm.PageSize*entrySize)]
		if _, err := pagemap.ReadAt(entries, (int64(base)+offset)/vmm.PageSize*entrySize); err != nil {
			return nil, err
		}
		for ; len(entries) > 0; entries, offset = entries[entrySize:], offset+vmm.PageSize {
			if isPrivate(binary.NativeEndian.Uint64(entries)) {
				private = Extend(private, offset, vmm.PageSize)
			}
		}
	}
	return private, nil
}

// AllPrivate reports whether every page of a range of addresses was written.
func AllPrivate(pagemap *os.File, address uintptr, length int64) bool {
	first, last := int64(address)/vmm.PageSize, (int64(address)+length-1)/vmm.PageSize
	entries := make([]byte, (last-first+1)*entrySize)
	if _, err := pagemap.ReadAt(entries, first*entrySize); err != nil {
		return false
	}
	for ; len(entries) > 0; entries = entries[entrySize:] {
		if !isPrivate(binary.NativeEndian.Uint64(entries)) {
			return false
		}
	}
	return true
}
