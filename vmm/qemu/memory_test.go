package qemu

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"harness/vmm"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mapPrivately maps an empty file into this process the way QEMU maps a guest's.
func mapPrivately(t rapid.TB, dir string, pages int) []byte {
	file, err := os.Create(filepath.Join(dir, "memory"))
	must(t, err)
	defer file.Close()
	must(t, file.Truncate(int64(pages)*vmm.PageSize))
	ram, err := syscall.Mmap(int(file.Fd()), 0, pages*vmm.PageSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	must(t, err)
	return ram
}

func extentsOf(pages int, chosen func(page int) bool) (extents []vmm.Extent) {
	for page := range pages {
		if chosen(page) {
			extents = extend(extents, int64(page)*vmm.PageSize, vmm.PageSize)
		}
	}
	return extents
}

func TestBothReadersFindTheWrittenPages(t *testing.T) {
	// More regions than one scan returns, and more entries than one read does.
	const pages = 40_001
	written := func(page int) bool { return page%8 == 0 || page%1000 < 5 }
	ram := mapPrivately(t, t.TempDir(), pages)
	defer func() { must(t, syscall.Munmap(ram)) }()
	for page := range pages {
		if written(page) {
			ram[page*vmm.PageSize] = 1
		} else if page%3 == 0 && ram[page*vmm.PageSize] != 0 {
			t.Fatal("an empty file holds data")
		}
	}
	base, err := findMapping(os.Getpid(), int64(len(ram)))
	if err != nil || base != uintptr(unsafe.Pointer(&ram[0])) {
		t.Fatalf("found the mapping at %#x, %v", base, err)
	}
	best, err := privatePages(os.Getpid(), base, int64(len(ram)))
	must(t, err)
	pagemap, err := os.Open("/proc/self/pagemap")
	must(t, err)
	defer pagemap.Close()
	plain, err := readPagemap(pagemap, base, int64(len(ram)))
	must(t, err)
	if want := extentsOf(pages, written); !slices.Equal(best, want) || !slices.Equal(plain, want) {
		t.Errorf("found %d and %d extents, want %d", len(best), len(plain), len(want))
	}
}

func TestChangedIsWhatDiffersFromTheStoredCapture(t *testing.T) {
	const pages = 3*batchPages + 5
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		ram := mapPrivately(t, dir, pages)
		defer func() { must(t, syscall.Munmap(ram)) }()
		m := newMemory(os.Getpid(), int64(len(ram)))
		// Zero stands for a page that was never written.
		var now, captured, stored [pages]byte
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				first, value := rapid.IntRange(0, pages-1).Draw(t, "first"), rapid.ByteRange(1, 3).Draw(t, "value")
				for page := range rapid.IntRange(1, pages-first).Draw(t, "count") {
					now[first+page], ram[(first+page+1)*vmm.PageSize-1] = value, value
				}
			},
			"capture": func(t *rapid.T) {
				changed, stale, err := m.capture()
				must(t, err)
				captured = now
				if want := extentsOf(pages, func(page int) bool { return now[page] != stored[page] }); stale || !slices.Equal(changed, want) {
					t.Fatalf("changed %v (stale: %t), want %v", changed, stale, want)
				}
			},
			"store": func(*rapid.T) {
				m.stored()
				stored = captured
			},
		})
	})
}

func TestMuchPrivateMemoryIsStale(t *testing.T) {
	const pages = staleBytes/vmm.PageSize + 1
	ram := mapPrivately(t, t.TempDir(), pages)
	defer func() { must(t, syscall.Munmap(ram)) }()
	for page := range pages {
		ram[page*vmm.PageSize] = 1
	}
	m := newMemory(os.Getpid(), int64(len(ram)))
	// A caller may ignore the advice.
	for range 2 {
		changed, stale, err := m.capture()
		if err != nil || !stale || !slices.Equal(changed, []vmm.Extent{{Length: int64(len(ram))}}) {
			t.Fatalf("changed %v (stale: %t), %v", changed, stale, err)
		}
		m.stored()
	}
}

func TestMemoryHashedOftenInVainIsStale(t *testing.T) {
	const excess = 32 << 20
	ram := mapPrivately(t, t.TempDir(), (usualBytes+excess)/vmm.PageSize)
	defer func() { must(t, syscall.Munmap(ram)) }()
	for offset := 0; offset < len(ram); offset += vmm.PageSize {
		ram[offset] = 1
	}
	m := newMemory(os.Getpid(), int64(len(ram)))
	for repeats := range wasteLimit/excess + 2 {
		_, stale, err := m.capture()
		if err != nil || stale != (repeats*excess > wasteLimit) {
			t.Fatalf("after %d repeats, stale is %t: %v", repeats, stale, err)
		}
		m.stored()
	}
}
