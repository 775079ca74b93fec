package vmfiles

import (
	"bytes"
	"errors"
	"log/slog"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/cas"
	"harness/fs/fuse"
	"harness/vmm"
)

const servedSize = 4 * windowSize

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveMemory mounts a memory file that is full of ones.
func serveMemory(t *testing.T) (*Mount, cas.Root, string) {
	if testing.Short() {
		t.Skip("needs a mount")
	}
	store, err := cas.Open(t.TempDir())
	mustSucceed(t, err)
	t.Cleanup(func() { mustSucceed(t, store.Close()) })
	tx := store.Begin()
	t.Cleanup(tx.Close)
	root, err := tx.WriteTree(cas.Empty(0), servedSize, bytes.NewReader(bytes.Repeat([]byte{1}, servedSize)), []cas.Extent{{Length: servedSize}})
	mustSucceed(t, err)
	view, err := store.OpenView(cas.Empty(servedSize), t.TempDir(), 0)
	mustSucceed(t, err)
	t.Cleanup(func() { mustSucceed(t, view.Close()) })
	mount, err := Open(t.TempDir(), store, slog.Default())
	mustSucceed(t, err)
	t.Cleanup(func() { mustSucceed(t, mount.Close()) })
	spec := vmm.Spec{Dir: t.TempDir()}
	release, err := mount.Serve(&spec, root, view)
	mustSucceed(t, err)
	t.Cleanup(release)
	return mount, root, spec.Memory
}

func TestEvenRootCannotChangeCachedMemory(t *testing.T) {
	_, _, path := serveMemory(t)
	mustSucceed(t, fuse.WithoutDevices(t.Context(), func() error {
		held, err := unix.Open(path, unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		defer unix.Close(held)
		got := make([]byte, vmm.PageSize)
		if _, err := unix.Pread(held, got, 0); err != nil {
			return err
		}
		for _, flags := range []int{unix.O_RDWR, unix.O_WRONLY, unix.O_RDONLY | unix.O_TRUNC} {
			if _, err := unix.Open(path, flags, 0); !errors.Is(err, syscall.EROFS) {
				t.Errorf("opening with %#x gave %v", flags, err)
			}
		}
		if unix.Truncate(path, 0) == nil {
			t.Error("it was truncated")
		}
		if n, err := unix.Pread(held, got, 0); err != nil || bytes.Count(got[:n], []byte{1}) != len(got) {
			t.Errorf("its first page has changed: %v", err)
		}
		return nil
	}))
}

func TestReadingAheadFillsTheHostsCache(t *testing.T) {
	mount, root, path := serveMemory(t)
	var mapped []byte
	mustSucceed(t, fuse.WithoutDevices(t.Context(), func() error {
		fd, err := unix.Open(path, unix.O_RDONLY, 0)
		if err == nil {
			mapped, err = unix.Mmap(fd, 0, servedSize, unix.PROT_READ, unix.MAP_PRIVATE)
			_ = unix.Close(fd)
		}
		return err
	}))
	defer func() { mustSucceed(t, unix.Munmap(mapped)) }()
	const windowPages = windowSize / vmm.PageSize
	want, cached := make([]byte, 4*windowPages), make([]byte, 4*windowPages)
	copy(want[windowPages:], bytes.Repeat([]byte{1}, windowPages))

	mount.readAhead(memoryName(root), vmm.Extent{Offset: windowSize, Length: windowSize})
	for deadline := time.Now().Add(time.Minute); !bytes.Equal(cached, want); time.Sleep(time.Millisecond) {
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), servedSize, uintptr(unsafe.Pointer(&cached[0])))
		if errno != 0 || time.Now().After(deadline) {
			t.Fatalf("%d pages are cached, want the %d of the second window: %v", bytes.Count(cached, []byte{1}), windowPages, errno)
		}
	}
}
