package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs/fuse"
	"harness/mountd/rig"
)

// A site is a home and a mount point. The tests never open the mount in the
// daemon's process: it runs as the binary that users get.
type site struct {
	home, mount string
	env         []string
}

// slowness multiplies every time limit, for guests nested in an emulator.
func slowness() int {
	slow, _ := strconv.Atoi(os.Getenv("HARNESS_TEST_SLOW"))
	return max(slow, 1)
}

func newSite(t testing.TB) site {
	t.Helper()
	dir := t.TempDir()
	// The space and the quote keep every script honest about paths.
	s := site{home: filepath.Join(dir, "the daemon's home"), mount: filepath.Join(dir, "tree")}
	bin := filepath.Join(dir, "bin")
	must(t, os.Mkdir(bin, 0o755))
	must(t, os.Mkdir(s.home, 0o700))
	for _, name := range []string{"harness", "harness-guest"} {
		must(t, os.Symlink(rig.Binary(t, name), filepath.Join(bin, name)))
	}
	if backend := os.Getenv("HARNESS_TEST_BACKEND"); backend != "" {
		must(t, os.WriteFile(filepath.Join(s.home, "config.toml"), fmt.Appendf(nil, "backend = %q\n", backend), 0o600))
	}
	s.env = append(os.Environ(), "HARNESS_HOME="+s.home, "H="+s.mount, "LC_ALL=C.UTF-8",
		"PATH="+bin+":"+os.Getenv("PATH")+":/usr/sbin:/sbin", fmt.Sprint("SLOW=", slowness()))
	t.Cleanup(func() { s.tearDown(t) })
	return s
}

// start runs a daemon until the test ends.
func (s site) start(t testing.TB) {
	t.Helper()
	log, err := os.Create(filepath.Join(s.home, "daemon.log"))
	must(t, err)
	defer log.Close()
	daemon := exec.Command(rig.Binary(t, "harness"), "mount", s.mount)
	daemon.Env, daemon.Stdout, daemon.Stderr = s.env, log, log
	must(t, daemon.Start())
	exited := make(chan error, 1)
	go func() { exited <- daemon.Wait() }()
	t.Cleanup(func() {
		_ = daemon.Process.Signal(syscall.SIGTERM)
		select {
		case err := <-exited:
			if err != nil {
				t.Errorf("the daemon exited with %v", err)
			}
		case <-time.After(2 * time.Minute * time.Duration(slowness())):
			t.Error("the daemon did not end on SIGTERM")
			_ = daemon.Process.Signal(syscall.SIGQUIT)
		}
	})
	for deadline := time.Now().Add(time.Minute); !isMounted(s.mount); time.Sleep(10 * time.Millisecond) {
		if len(exited) > 0 || time.Now().After(deadline) {
			t.Fatal("the daemon did not mount its tree")
		}
	}
}

func isMounted(dir string) bool {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	return bytes.Contains(mounts, []byte(" "+strings.ReplaceAll(dir, " ", `\040`)+" "))
}

func (s site) tearDown(t testing.TB) {
	for _, dir := range []string{s.mount, filepath.Join(s.home, "vm")} {
		if isMounted(dir) && !t.Failed() {
			t.Errorf("%s was left mounted", dir)
		}
		for deadline := time.Now().Add(10 * time.Second); fuse.ClearStale(dir) != nil && time.Now().Before(deadline); {
			time.Sleep(100 * time.Millisecond) // its daemon was only just killed
		}
	}
	if log, _ := os.ReadFile(filepath.Join(s.home, "daemon.log")); t.Failed() {
		t.Logf("the end of the daemon's log:\n%s", log[max(0, len(log)-6000):])
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
