package qemu

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/fuse"
	"harness/vmm"
	"harness/vmm/internal/pages"
)

func TestPatchWritesScatteredPages(t *testing.T) {
	const pages = 2*mostExtents + 3
	ram := mapPrivately(t, t.TempDir(), pages)
	defer func() { must(t, syscall.Munmap(ram)) }()
	extents, want := extentsOf(pages, func(page int) bool { return page%2 == 0 }), make([]byte, len(ram))
	for i, extent := range extents {
		copy(want[extent.Offset:], fmt.Sprint("page ", i))
	}
	m := ownMemory(ram)
	must(t, m.patch(t.Context(), bytes.NewReader(want), extents))
	if c, err := m.capture(); err != nil || len(c.Changed) > 0 || !bytes.Equal(ram, want) {
		t.Errorf("memory is right: %t, and %d extents count as changed: %v", bytes.Equal(ram, want), len(c.Changed), err)
	}
}

const stalledSize = 77 * vmm.PageSize

// A stalled is a folder, and the file in it, whose reads are never answered.
type stalled struct{ mode uint32 }

func (s stalled) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: s.mode | 0o755, Nlink: 1, Size: stalledSize, Caching: fs.Frozen}, nil
}

func (stalled) List(context.Context) ([]fs.Entry, error) { return nil, nil }

func (stalled) Lookup(ctx context.Context, _ string) (fs.Node, fs.Attr, error) {
	file := stalled{syscall.S_IFREG}
	attr, err := file.Stat(ctx)
	return file, attr, err
}

func (s stalled) Open(context.Context, int) (fs.Handle, error) { return fs.ReadHandle(s), nil }

func (stalled) ReadAt([]byte, int64) (int, error) {
	fmt.Println("reading")
	select {}
}

// serveAndPatch is a daemon whose parent stands for its VMM.
func serveAndPatch(t *testing.T, dir string) {
	_, err := fuse.Mount(dir, stalled{syscall.S_IFDIR}, fuse.Options{})
	must(t, err)
	fmt.Println("mounted")
	_, err = os.Stdin.Read(make([]byte, 1))
	must(t, err)
	page := bytes.NewReader(make([]byte, vmm.PageSize))
	must(t, newMemory(os.Getppid(), stalledSize, pages.NewSet(stalledSize)).patch(t.Context(), page, []vmm.Extent{{Length: vmm.PageSize}}))
}

func TestDaemonKilledDuringAPatchEnds(t *testing.T) {
	const variable = "HARNESS_TEST_STALLED_MOUNT"
	if dir := os.Getenv(variable); dir != "" {
		serveAndPatch(t, dir)
		return
	}
	dir := t.TempDir()
	daemon := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	daemon.Env = append(os.Environ(), variable+"="+dir)
	orders, err := daemon.StdinPipe()
	must(t, err)
	output, err := daemon.StdoutPipe()
	must(t, err)
	must(t, daemon.Start())
	defer func() {
		_ = daemon.Process.Kill()
		_ = unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH) // frees one that is stuck, if we are root
		must(t, fuse.ClearStale(dir))
	}()
	lines := bufio.NewScanner(output)
	expect := func(want string) {
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("the daemon said %q, not %q", lines.Text(), want)
		}
	}
	expect("mounted")
	file, err := syscall.Open(filepath.Join(dir, "memory"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	must(t, err)
	defer syscall.Close(file)
	ram, err := syscall.Mmap(file, 0, stalledSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	must(t, err)
	defer func() { must(t, syscall.Munmap(ram)) }()
	// Linux also stops reading ahead by itself, after some scattered faults.
	must(t, unix.Madvise(ram, unix.MADV_RANDOM))
	_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(daemon.Process.Pid), 0, 0, 0) // only Yama needs it
	_, err = orders.Write([]byte{0})
	must(t, err)
	expect("reading")

	must(t, daemon.Process.Kill())
	ended := make(chan error, 1)
	go func() { ended <- daemon.Wait() }()
	select {
	case <-ended:
	case <-time.After(20 * time.Second):
		t.Error("the killed daemon still waits for its own mount")
	}
}
