package object

import (
	"math/bits"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A column shorter than this is left to the garbage collector.
const minMapped = 1 << 15

// A column is a growing list that lies outside the heap once it is long. On the
// heap it would cost twice its size, since the collector lets garbage grow in
// step with what is live, and would be given back only minutes after its use.
type column[T uint16 | uint64 | Mark | place] struct {
	items   []T
	mapping []byte
}

func (c *column[T]) add(item T) {
	if n := len(c.items); n == cap(c.items) && n >= minMapped {
		c.grow(2 * n * int(unsafe.Sizeof(item)))
	}
	c.items = append(c.items, item)
}

// grow leaves the growing to append if it cannot have a mapping. Pages count
// only once they are written.
func (c *column[T]) grow(size int) {
	var mapping []byte
	var err error
	first := c.mapping == nil
	if first {
		mapping, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	} else if unsafe.Pointer(&c.items[0]) == unsafe.Pointer(&c.mapping[0]) {
		mapping, err = unix.Mremap(c.mapping, size, unix.MREMAP_MAYMOVE)
	}
	if mapping == nil || err != nil {
		return
	}
	items := unsafe.Slice((*T)(unsafe.Pointer(&mapping[0])), 2*len(c.items))[:len(c.items)]
	if first {
		copy(items, c.items)
	}
	c.items, c.mapping = items, mapping
}

// truncate gives back the pages past the first n items.
func (c *column[T]) truncate(n int) {
	c.items = c.items[:n]
	page := os.Getpagesize()
	if used := (n*int(unsafe.Sizeof(c.items[0])) + page - 1) / page * page; used < len(c.mapping) {
		_ = unix.Madvise(c.mapping[used:], unix.MADV_DONTNEED) // only a saving
	}
}

func (c *column[T]) free() {
	if c.mapping != nil {
		_ = unix.Munmap(c.mapping) // fails only for what is no mapping
	}
	*c = column[T]{}
}

// search is slices.BinarySearch for hashes. They are spread evenly, so a few
// guesses come close, and touch far less memory.
func search(sorted []uint64, want uint64) (int, bool) {
	const guesses, reach = 3, 16
	n := len(sorted)
	if n == 0 {
		return 0, false
	}
	share := func(distance uint64) int {
		entries, _ := bits.Mul64(distance, uint64(n))
		return int(entries)
	}
	at := share(want)
	for range guesses {
		if sorted[at] < want {
			at = min(at+share(want-sorted[at]), n-1)
		} else {
			at = max(at-share(sorted[at]-want), 0)
		}
	}
	low, high := max(at-reach, 0), min(at+reach, n-1)
	if sorted[low] >= want || sorted[high] < want {
		low, high = 0, n-1
	}
	i, found := slices.BinarySearch(sorted[low:high+1], want)
	return low + i, found
}
