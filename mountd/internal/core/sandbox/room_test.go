package sandbox_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/core/vmfiles"
	"harness/vmm"
)

const smallDiskVariable = "SANDBOX_TEST_SMALL_DISK"

// onSmallDisk runs the test again with its temporary folders on a tmpfs of its
// own, and reports whether this is that run.
func onSmallDisk(t *testing.T) bool {
	if disk := os.Getenv(smallDiskVariable); disk != "" {
		if err := syscall.Mount("small", disk, "tmpfs", 0, "size=224m"); err != nil {
			t.Fatal(err)
		}
		t.Setenv("TMPDIR", disk)
		return true
	}
	if testing.Short() {
		t.Skip("it mounts a tmpfs")
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	again.Env = append(os.Environ(), smallDiskVariable+"="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}}
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("on a small disk, which takes user namespaces: %v\n%s", err, output)
	}
	return false
}

func (w world) fillDisk() (makeRoom func()) {
	w.t.Helper()
	var stat syscall.Statfs_t
	w.Must(syscall.Statfs(w.Host.Dir, &stat))
	filler, err := os.Create(filepath.Join(w.t.TempDir(), "filler"))
	w.Must(err)
	w.Must(syscall.Fallocate(int(filler.Fd()), 0, 0, int64(stat.Bavail)*stat.Bsize-30<<20))
	w.Must(filler.Close())
	return func() { w.Must(os.Remove(filler.Name())) }
}

func TestAFullDiskShowsUntilThereIsRoom(t *testing.T) {
	if !onSmallDisk(t) {
		return
	}
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		box, stopped := w.Create("box"), w.Create("stopped")
		w.write(box, "kept")
		w.write(stopped, "kept")
		w.Must(stopped.Stop(t.Context()))
		named := func(want bool) {
			t.Helper()
			for _, said := range []string{box.Refusal(), stopped.Refusal(), w.Host.Refusal()} {
				if strings.Contains(said, "the host's disk is full") != want {
					t.Fatalf("err says %q", said)
				}
			}
		}

		makeRoom := w.fillDisk()
		w.shows(box, "running error")
		w.fails(box.Info().Failure, syscall.ENOSPC)
		w.fails(errOf(box.Commit(t.Context(), sandbox.CommitOptions{})), syscall.ENOSPC)
		for range 5 { // more than would make a failing machine rest
			w.fails(stopped.Start(t.Context()), syscall.ENOSPC)
		}
		w.shows(stopped, "stopped error")
		named(true)

		makeRoom()
		w.shows(box, "running ready")
		w.shows(stopped, "stopped ready")
		named(false)
		w.holds(box, "kept", "kept")
		w.Must(stopped.Start(t.Context()))
		w.holds(stopped, "lost", "kept")
	})
}

// A container opens its disk this way. After one refusal it takes nothing, even with room.
func TestAnImpatientDiskRefusesAndStaysAsItWas(t *testing.T) {
	if !onSmallDisk(t) {
		return
	}
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		const size = 1 << 20
		ctx, files := t.Context(), vmfiles.New("/", w.Host.Store)
		view, err := w.Host.Store.OpenView(cas.Empty(size), t.TempDir(), 0)
		w.Must(err)
		defer view.Close()
		var spec vmm.Spec
		release, err := files.Serve(&spec, cas.Empty(size), view)
		w.Must(err)
		defer release()
		node, _, err := files.Lookup(ctx, filepath.Base(spec.Disk))
		w.Must(err)
		disk, err := node.(fs.File).Open(ctx, os.O_RDWR|syscall.O_NONBLOCK)
		w.Must(err)
		w.Must(errOf(disk.(fs.Writer).Write(ctx, []byte("kept"), 0)))

		makeRoom := w.fillDisk()
		w.fails(errOf(disk.(fs.Writer).Write(ctx, make([]byte, size), 0)), syscall.ENOSPC)
		<-files.Refused(view)
		makeRoom()
		w.fails(errOf(disk.(fs.Writer).Write(ctx, []byte("late"), 0)), syscall.ENOSPC)
		w.fails(disk.(fs.Syncer).Sync(ctx), syscall.ENOSPC)
		got := make([]byte, 4)
		if _, err := disk.Read(ctx, got, 0); string(got) != "kept" {
			t.Errorf("the disk holds %q, %v", got, err)
		}
	})
}
