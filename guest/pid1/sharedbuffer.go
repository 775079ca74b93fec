package pid1

import (
	"encoding/binary"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/link"
)

// makeSharedBuffer sets a huge page aside for the link. The kernel moves any other kind
// of page when it likes, and the host would then write to the wrong place.
func makeSharedBuffer() (link.SharedBuffer, error) {
	if err := os.WriteFile("/proc/sys/vm/nr_hugepages", []byte("1"), 0); err != nil {
		return link.SharedBuffer{}, err
	}
	const flags = unix.MAP_SHARED | unix.MAP_ANONYMOUS | unix.MAP_HUGETLB | unix.MAP_HUGE_2MB | unix.MAP_POPULATE
	memory, err := unix.Mmap(-1, 0, link.SharedBufferSize, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return link.SharedBuffer{}, err
	}
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return link.SharedBuffer{}, err
	}
	defer pagemap.Close()
	const page, frameNumber = 4096, 1<<55 - 1
	var entry [8]byte
	_, err = pagemap.ReadAt(entry[:], int64(uintptr(unsafe.Pointer(&memory[0])))/page*int64(len(entry)))
	return link.SharedBuffer{Bytes: memory, Address: (binary.NativeEndian.Uint64(entry[:]) & frameNumber) * page}, err
}
