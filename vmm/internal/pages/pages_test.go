package pages

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"harness/vmm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func extentsOf(pages int, chosen func(page int) bool) (extents []vmm.Extent) {
	for page := range pages {
		if chosen(page) {
			extents = Extend(extents, int64(page)*vmm.PageSize, vmm.PageSize)
		}
	}
	return extents
}

func TestBothReadersFindTheWrittenPages(t *testing.T) {
	// More regions than one scan returns, and more entries than one read does.
	const pages, size = 40_001, 40_001 * vmm.PageSize
	written := func(page int) bool { return page%8 == 0 || page%1000 < 5 }
	file, err := os.Create(filepath.Join(t.TempDir(), "guest-memory"))
	must(t, err)
	defer file.Close()
	must(t, file.Truncate(size+vmm.PageSize))
	ram, err := syscall.Mmap(int(file.Fd()), vmm.PageSize, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	must(t, err)
	defer func() { must(t, syscall.Munmap(ram)) }()
	for page := range pages {
		if written(page) {
			ram[page*vmm.PageSize] = 1
		} else if page%3 == 0 && ram[page*vmm.PageSize] != 0 {
			t.Fatal("an empty file holds data")
		}
	}
	base := uintptr(unsafe.Pointer(&ram[0]))
	mappings, err := FileMappings(os.Getpid())
	if err != nil || !slices.Contains(mappings, Mapping{base, vmm.Extent{Offset: vmm.PageSize, Length: size}, "guest-memory"}) {
		t.Fatalf("found the mappings %v, %v", mappings, err)
	}
	best, err := Private(os.Getpid(), base, size)
	must(t, err)
	pagemap, err := os.Open("/proc/self/pagemap")
	must(t, err)
	defer pagemap.Close()
	plain, err := readPagemap(pagemap, base, size)
	must(t, err)
	if want := extentsOf(pages, written); !slices.Equal(best, want) || !slices.Equal(plain, want) {
		t.Errorf("found %d and %d extents, want %d", len(best), len(plain), len(want))
	}
}

func TestAnEndedProcessIsNotTakenForAnEmptyOne(t *testing.T) {
	child := exec.CommandContext(t.Context(), "true")
	must(t, child.Start())
	defer func() { must(t, child.Wait()) }()
	must(t, unix.Waitid(unix.P_PID, child.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	if private, err := Private(child.Process.Pid, 1<<20, 1<<20); err == nil {
		t.Errorf("found %v", private)
	}
}

func TestSetsAndDifferences(t *testing.T) {
	const pages = 3*wordPages + 5
	fill := func(t *rapid.T) (*Set, *[pages]bool) {
		set, model := NewSet(pages*vmm.PageSize), new([pages]bool)
		for range rapid.IntRange(0, 8).Draw(t, "extents") {
			first, count := rapid.IntRange(-1, pages).Draw(t, "first"), rapid.IntRange(-1, pages).Draw(t, "count")
			set.Add(vmm.Extent{Offset: int64(first) * vmm.PageSize, Length: int64(count) * vmm.PageSize})
			for page := first; first >= 0 && first+count <= pages && page < first+count; page++ {
				model[page] = true
			}
		}
		return set, model
	}
	rapid.Check(t, func(t *rapid.T) {
		all, inAll := fill(t)
		holes, inHoles := fill(t)
		want := extentsOf(pages, func(page int) bool { return inAll[page] && !inHoles[page] })
		if got := Without(all.Extents(), holes.Extents()); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
