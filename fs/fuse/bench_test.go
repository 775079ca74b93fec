package fuse_test

import (
	"os"
	"runtime"
	"syscall"
	"testing"
)

// BenchmarkPageFault times the first touch of one page, without read-ahead.
func BenchmarkPageFault(b *testing.B) {
	r := mountTree(b, "")
	f, err := os.Open(r.mnt("memory"))
	r.must(err)
	defer f.Close()
	memory, err := syscall.Mmap(int(f.Fd()), 0, b.N*os.Getpagesize(), syscall.PROT_READ, syscall.MAP_PRIVATE)
	r.must(err)
	r.must(syscall.Madvise(memory, syscall.MADV_RANDOM))
	b.ResetTimer()
	var sum byte
	for page := range b.N {
		sum += memory[page*os.Getpagesize()]
	}
	b.StopTimer()
	runtime.KeepAlive(sum)
	r.must(syscall.Munmap(memory))
}
