package fuse_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"harness/fs/fuse"
)

func (r *rig) mountLine() string {
	mounts, err := os.ReadFile("/proc/self/mounts")
	r.must(err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, r.mnt("")+" ") {
			return line
		}
	}
	return ""
}

func TestMountOptions(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "read-only")
	line := r.mountLine()
	if !strings.Contains(line, " fuse.test ro,nosuid,nodev") || strings.Contains(line, "allow_other") || strings.Contains(line, "default_permissions") {
		t.Errorf("mounted as %q", line)
	}
	r.refuse("touch live/f", syscall.EROFS)
	r.expect(`test "$(stat -fc '%b %S' live)" = "$(stat -fc '%b %S' $D)"; stat -fc %b .`, "0")
}

func TestUnmountWhileBusy(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	writer := r.blocked("bash", "-c", "exec 3> exec; echo half >&3; echo gate > ctl")
	r.must(r.unmount())
	if writer.Wait() == nil {
		t.Error("the blocked write succeeded")
	}
	if r.count("cancelled") != 1 || r.count("closed") != 2 || r.count("finished") != 0 {
		t.Errorf("the tree saw %q", r.events())
	}
	if line := r.mountLine(); line != "" {
		t.Errorf("still mounted: %s", line)
	}
}

func TestDoneWhenUnmountedFromOutside(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`cd /; fusermount3 -uz "$HOME_DIR/mnt"`, "")
	r.must(r.server.Wait())
}

func TestClearStale(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "with-child")
	if err := fuse.ClearStale(r.mnt("")); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("a live mount gave %v", err)
	}
	for _, dir := range []string{r.home, r.mnt("live"), r.home + "/absent"} {
		r.must(fuse.ClearStale(dir))
	}
	r.must(r.server.Process.Kill())
	_ = r.server.Wait()
	// The server's child lives on, and must not be holding the connection.
	r.must(fuse.ClearStale(r.mnt("")))
	if line := r.mountLine(); line != "" {
		t.Errorf("still mounted: %s", line)
	}
}

func TestMountNeedsAFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"/absent": syscall.ENOENT, "/file": syscall.ENOTDIR} {
		if _, err := fuse.Mount(dir+name, &folder{}, fuse.Options{}); !errors.Is(err, want) {
			t.Errorf("mounting at %s gave %v", name, err)
		}
	}
}
