package firecracker

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
)

func TestVersions(t *testing.T) {
	for version, fault := range map[string]string{
		"0.25.2": "over 3 GiB", "1.9.1": "over 3 GiB", "1.14.4": "over 3 GiB",
		"1.15.1": "vsock", "1.16.0": "vsock",
		"1.16.1": "", "1.17.0-dev": "", "2.0.0": "",
	} {
		got, err := checkVersion("Firecracker v" + version + "\n\na line of its log\n")
		if fault != "" {
			wantError(t, err, version, fault)
		} else if got != version || err != nil {
			t.Errorf("%s gave %q, %v", version, got, err)
		}
	}
}

func TestNewRefusesWhatIsNotFirecracker(t *testing.T) {
	for binary, want := range map[string]error{"true": syscall.ENOEXEC, filepath.Join(t.TempDir(), "absent"): syscall.ENOENT} {
		if _, err := New(t.Context(), Config{Binary: binary}); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", binary, err, want)
		}
	}
}

func TestImpossibleSizesStartNothing(t *testing.T) {
	for _, spec := range []vmm.Spec{{MemorySize: 1 << 30}, {CPUs: 33, MemorySize: 1 << 30}, {CPUs: 1}, {CPUs: 1, MemorySize: 1<<30 + 4096}} {
		if _, err := new(backend).Boot(t.Context(), spec, vmm.Kernel{}); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%+v gave %v", spec, err)
		}
	}
}

func TestOnlyAnOrdinaryStateFileIsRead(t *testing.T) {
	other := filepath.Join(t.TempDir(), "other")
	check(t, os.WriteFile(other, []byte("not the VMM's"), 0o600))
	for title, plant := range map[string]func(string) error{
		"link":  func(path string) error { return os.Symlink(other, path) },
		"pipe":  func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"empty": func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"huge": func(path string) error {
			return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxState+1))
		},
	} {
		dir := t.TempDir()
		check(t, plant(filepath.Join(dir, stateFile)))
		if state, err := readState(dir); err == nil {
			t.Errorf("%s: read %d bytes", title, len(state))
		}
	}
}

func TestPrivateMemoryCountsTouchedPages(t *testing.T) {
	const size = 64 << 20
	pages, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	check(t, err)
	defer func() { check(t, syscall.Munmap(pages)) }()
	before := privateMemory(os.Getpid())
	for i := 0; i < size; i += vmm.PageSize {
		pages[i] = 1
	}
	if grown := privateMemory(os.Getpid()) - before; grown < size/2 || grown > 2*size {
		t.Fatalf("grew by %d bytes, want about %d", grown, size)
	}
}

func FuzzConnect(f *testing.F) {
	for _, seed := range []string{"OK 1073741824\nthe guest's bytes", "", "OK 1", "NO\n", "OK 12345678901234567890\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		rest := strings.NewReader(answer)
		err := connect(struct {
			io.Reader
			io.Writer
		}{rest, io.Discard})
		line, after, whole := strings.Cut(answer, "\n")
		if want := whole && strings.HasPrefix(line, "OK ") && len(line) <= len("OK 4294967295"); want != (err == nil) {
			t.Fatalf("got %v", err)
		}
		if err == nil && rest.Len() != len(after) {
			t.Fatal("the guest's bytes were taken")
		}
	})
}

func FuzzReadReply(f *testing.F) {
	f.Add([]byte("HTTP/1.1 204 \r\n\r\n"))
	f.Add([]byte("HTTP/1.1 400 \r\nContent-Length: 21\r\n\r\n{\"fault_message\":\"x\"}"))
	f.Add([]byte("HTTP/1.1 400 \r\nContent-Length: 2\r\n\r\n{}"))
	f.Add([]byte("HTTP/1.1 200 \r\nContent-Length: 999999999999\r\n\r\n"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if fault, err := readReply(bytes.NewReader(reply)); fault == "" && err == nil && !bytes.Contains(reply, []byte(" 204")) {
			t.Fatal("a refusal passed for success")
		}
	})
}
