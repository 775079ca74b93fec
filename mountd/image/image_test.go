package image

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestUnknownImageListsTheKnownOnes(t *testing.T) {
	_, err := Cache{Dir: t.TempDir()}.Image(t.Context(), "../plan9")
	wantError(t, err, syscall.ENOENT, "plan9", "debian", "busybox")
}

// TestImagesBuildWithoutRoot builds both images from nothing, in awkward
// conditions: no sbin on PATH, a strict umask and a space in the cache's path.
func TestImagesBuildWithoutRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		rerunAsNobody(t)
		return
	}
	defer syscall.Umask(syscall.Umask(0o077))
	t.Setenv("PATH", "/usr/bin:/bin")
	c := Cache{Dir: filepath.Join(t.TempDir(), "a cache"), Progress: t.Output()}

	busybox := smallestDisk(t, c, "busybox")
	wantInodes(t, busybox, map[string]string{
		"/":            "directory 755 0:0",
		"/bin/busybox": "regular 755 0:0",
		"/bin/sh":      "symlink 777 0:0",
		"/usr/bin/awk": "symlink 777 0:0",
		"/etc/passwd":  "regular 644 0:0",
		"/root":        "directory 700 0:0",
		"/tmp":         "directory 1777 0:0",
	})

	debian := smallestDisk(t, c, "debian")
	wantInodes(t, debian, map[string]string{
		"/":                                  "directory 755 0:0",
		"/usr/lib64":                         "directory 755 0:0",
		"/bin":                               "symlink 777 0:0",
		"/usr/bin/apt":                       "regular 755 0:0",
		"/usr/bin/bash":                      "regular 755 0:0",
		"/usr/bin/curl":                      "regular 755 0:0",
		"/usr/bin/git":                       "regular 755 0:0",
		"/usr/bin/mount":                     "regular 4755 0:0",
		"/usr/bin/ps":                        "regular 755 0:0",
		"/usr/bin/passwd":                    "regular 4755 0:0",
		"/usr/bin/chage":                     "regular 2755 0:42",
		"/etc/shadow":                        "regular 640 0:42",
		"/etc/ld.so.cache":                   "regular 644 0:0",
		"/etc/ssl/certs/ca-certificates.crt": "regular 644 0:0",
		"/root":                              "directory 700 0:0",
		"/tmp":                               "directory 1777 0:0",
		"/etc/hostname":                      "",
		"/etc/resolv.conf":                   "",
		"/usr/share/man/man1/bash.1.gz":      "",
		"/debs":                              "",
	})
	status := query(t, debian, "cat", "/var/lib/dpkg/status")
	if all, installed := strings.Count(status, "\nStatus: "), strings.Count(status, "\nStatus: install ok installed"); all == 0 || installed != all {
		t.Errorf("%d of %d packages are installed", installed, all)
	}
	if sources := query(t, debian, "cat", "/etc/apt/sources.list"); !strings.Contains(sources, defaultMirror+" trixie main") {
		t.Errorf("apt's sources are %q", sources)
	}
	if err := exec.Command("grep", "-qF", c.Dir, debian).Run(); err == nil {
		t.Error("the disk mentions the folder that it was built in")
	}
}

func smallestDisk(t *testing.T, c Cache, name string) string {
	img, err := c.Image(t.Context(), name)
	check(t, err)
	disk := filepath.Join(t.TempDir(), "disk")
	check(t, c.WriteDisk(t.Context(), img, img.MinDisk, disk))
	wantClean(t, disk)
	return disk
}

func wantInodes(t *testing.T, disk string, inodes map[string]string) {
	t.Helper()
	for path, want := range inodes {
		if got := describe(t, disk, path); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}

// rerunAsNobody runs the calling test in a process without privilege.
func rerunAsNobody(t *testing.T) {
	const nobody = 65534
	// Unlike t.TempDir, this has no parent that only root may enter.
	home, err := os.MkdirTemp("", "harness-nobody")
	check(t, err)
	defer os.RemoveAll(home)
	check(t, os.Chown(home, nobody, nobody))
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = home, append(os.Environ(), "HOME="+home, "TMPDIR="+home, "GOTMPDIR="+home)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("failed as nobody: %v", err)
	}
}
