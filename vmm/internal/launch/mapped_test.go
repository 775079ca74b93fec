package launch

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const pageSize = 4096

// attemptOnMapped tries one way to change the file "memory". It goes by the
// descriptor that a VMM would get, or by one from an open with those flags.
func attemptOnMapped(way string) error {
	flags := map[string]int{
		"held": unix.O_RDWR, "reopened": unix.O_RDWR | unix.O_CLOEXEC, "write-only": unix.O_WRONLY,
		"read-only": unix.O_RDONLY, "truncating": unix.O_RDONLY | unix.O_TRUNC,
	}
	how, call, _ := strings.Cut(way, " ")
	path := "memory"
	if how == "through-proc" {
		how, path = "reopened", "/proc/self/fd/0"
	}
	fd, err := unix.Open(path, flags[how], 0)
	if err != nil {
		return err
	}
	scribble := func(protection, sharing int) error {
		page, err := unix.Mmap(fd, 0, pageSize, protection, sharing)
		if err == nil {
			err = unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE)
		}
		if err == nil {
			page[0]++
		}
		return err
	}
	switch call {
	case "open":
		return nil
	case "write":
		_, err = unix.Pwrite(fd, []byte("changed"), 0)
		return err
	case "truncate":
		return unix.Ftruncate(fd, 0)
	case "truncate-path":
		return unix.Truncate(path, 0)
	case "punch":
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, pageSize, 2*pageSize)
	case "punch-copy":
		if fd, err = unix.Dup(fd); err != nil {
			return err
		}
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, pageSize)
	case "zero":
		return unix.Fallocate(fd, unix.FALLOC_FL_ZERO_RANGE, 0, pageSize)
	case "map-private":
		return scribble(unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	case "map-shared":
		return scribble(unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	case "map-shared-later":
		return scribble(unix.PROT_READ, unix.MAP_SHARED)
	}
	panic(call)
}

func TestAMappedFileCannotBeChanged(t *testing.T) {
	succeeds := map[string]bool{
		"held map-private": true, "held punch": true,
		"held write": false, "held truncate": false, "held truncate-path": false, "held punch-copy": false, "held zero": false,
		"held map-shared": false, "held map-shared-later": false, "read-only map-shared-later": false,
		"reopened open": false, "write-only open": false, "through-proc open": false,
	}
	eachIsolation(t, func(t *testing.T, level isolation) {
		ways := maps.Clone(succeeds)
		// Before its third version Landlock lets this by. The daemon's mount does not.
		if level != noNamespaces || landlockABI() >= 3 {
			ways["truncating open"] = false
		}
		content := bytes.Repeat([]byte("page"), pageSize)
		file := filepath.Join(t.TempDir(), "memory")
		must(t, os.WriteFile(file, content, 0o600))
		must(t, os.Chmod(file, 0o666))
		args := []string{standInFlag}
		for _, way := range slices.Sorted(maps.Keys(ways)) {
			args = append(args, "mapped "+way)
		}
		punched := make(chan Range, len(ways))
		p := launched(t, Spec{
			Binary: self(t), Args: args, Dir: t.TempDir(), ReadOnly: map[string]string{"memory": file}, Mapped: "memory",
			Punched: func(offset, length int64) { punched <- Range{offset, length} },
		}, level)
		awaitEnd(t, p)
		for way, want := range ways {
			if !strings.Contains(p.Output(), fmt.Sprintf("mapped %s: %t\n", way, want)) {
				t.Errorf("%s: want %t in\n%s", way, want, p.Output())
			}
		}
		if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, content) {
			t.Errorf("the file has changed: %v", err)
		}
		if len(punched) != 1 || <-punched != (Range{pageSize, 2 * pageSize}) {
			t.Error("the hole was not reported as it was asked for")
		}
	})
}

// TestPunchesSucceedUnderAnotherListener starts the program from a process that
// is already watched, as all are on some hosts.
func TestPunchesSucceedUnderAnotherListener(t *testing.T) {
	file := filepath.Join(t.TempDir(), "memory")
	must(t, os.WriteFile(file, nil, 0o600))
	out, err := exec.CommandContext(t.Context(), self(t), watchedFlag, file, t.TempDir()).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "mapped held punch: true\nmapped held write: false") {
		t.Errorf("%v: %s", err, out)
	}
}

const watchedFlag = "--watched"

func launchWatched(file, dir string) error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	const everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, err := install(verdict(unix.SECCOMP_RET_ALLOW), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|everyThread); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	p, err := Start(Spec{
		Binary: self, Args: []string{standInFlag, "mapped held punch", "mapped held write"}, Dir: dir,
		ReadOnly: map[string]string{"memory": file}, Mapped: "memory",
	})
	if err == nil {
		<-p.Done()
		fmt.Print(p.Output())
	}
	return err
}
