package qemu

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/vmm"
	"harness/vmm/internal/pages"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mapPrivately maps an empty file into this process the way QEMU maps a guest's.
func mapPrivately(t rapid.TB, dir string, count int) []byte {
	file, err := os.Create(filepath.Join(dir, "memory"))
	must(t, err)
	defer file.Close()
	must(t, file.Truncate(int64(count)*vmm.PageSize))
	ram, err := syscall.Mmap(int(file.Fd()), 0, count*vmm.PageSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	must(t, err)
	return ram
}

func ownMemory(ram []byte) *memory {
	return newMemory(os.Getpid(), int64(len(ram)), pages.NewSet(int64(len(ram))))
}

func extentsOf(count int, chosen func(page int) bool) (extents []vmm.Extent) {
	for page := range count {
		if chosen(page) {
			extents = pages.Extend(extents, int64(page)*vmm.PageSize, vmm.PageSize)
		}
	}
	return extents
}

func TestChangedIsWhatDiffersFromTheStoredCapture(t *testing.T) {
	const count = 3*batchPages + 5
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		ram := mapPrivately(t, dir, count)
		defer func() { must(t, syscall.Munmap(ram)) }()
		m := ownMemory(ram)
		// Zero stands for a page that is the file's.
		var now, captured, stored [count]byte
		var known [count]bool // to have been given back, if it is the file's
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				first, value := rapid.IntRange(0, count-1).Draw(t, "first"), rapid.ByteRange(1, 3).Draw(t, "value")
				for page := range rapid.IntRange(1, count-first).Draw(t, "count") {
					now[first+page], ram[(first+page+1)*vmm.PageSize-1] = value, value
				}
			},
			"give back": func(t *rapid.T) {
				first, told := rapid.IntRange(0, count-1).Draw(t, "first"), rapid.Bool().Draw(t, "told")
				for page := range rapid.IntRange(1, count-first).Draw(t, "count") {
					page += first
					must(t, syscall.Madvise(ram[page*vmm.PageSize:][:vmm.PageSize], syscall.MADV_DONTNEED))
					now[page], known[page] = 0, known[page] || told
					if told {
						m.used.Add(vmm.Extent{Offset: int64(page) * vmm.PageSize, Length: vmm.PageSize})
					}
				}
			},
			"capture": func(t *rapid.T) {
				c, err := m.capture()
				must(t, err)
				captured = now
				if want := extentsOf(count, func(page int) bool { return now[page] != 0 && now[page] != stored[page] }); c.Stale || !slices.Equal(c.Changed, want) {
					t.Fatalf("changed %v (stale: %t), want %v", c.Changed, c.Stale, want)
				}
				if want := extentsOf(count, func(page int) bool { return now[page] == 0 && known[page] }); !slices.Equal(c.Reverted, want) {
					t.Fatalf("reverted %v, want %v", c.Reverted, want)
				}
				for page, value := range now {
					known[page] = known[page] || value != 0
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
	const count = staleBytes/vmm.PageSize + 1
	ram := mapPrivately(t, t.TempDir(), count)
	defer func() { must(t, syscall.Munmap(ram)) }()
	for page := range count {
		ram[page*vmm.PageSize] = 1
	}
	m := ownMemory(ram)
	// A caller may ignore the advice.
	for range 2 {
		c, err := m.capture()
		if err != nil || !c.Stale || !slices.Equal(c.Changed, []vmm.Extent{{Length: int64(len(ram))}}) {
			t.Fatalf("changed %v (stale: %t), %v", c.Changed, c.Stale, err)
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
	m := ownMemory(ram)
	for repeats := range wasteLimit/excess + 2 {
		c, err := m.capture()
		if err != nil || c.Stale != (repeats*excess > wasteLimit) {
			t.Fatalf("after %d repeats, stale is %t: %v", repeats, c.Stale, err)
		}
		m.stored()
	}
}
