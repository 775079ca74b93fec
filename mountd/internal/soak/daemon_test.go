package soak

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs/fuse"
	"harness/mountd/rig"
)

// shape is as small as a guest can be, so that a round is cheap.
const shape = "image=busybox memory=128M disk=128M net=none"

// A daemon is a home and a mount point, and the process that serves them now.
type daemon struct {
	t                 *testing.T
	program           string
	home, mount, logs string

	process *os.Process
	exited  chan struct{}
	exit    error // once exited is closed
}

// newDaemon starts nothing. Its store is a copy of that in the home warm.
func newDaemon(t *testing.T, warm string) *daemon {
	dir := t.TempDir()
	d := &daemon{t: t, program: rig.Binary(t, "harness"),
		home: filepath.Join(dir, "home"), mount: filepath.Join(dir, "tree"), logs: filepath.Join(dir, "log")}
	must(t, os.Mkdir(d.home, 0o700))
	if warm != "" {
		copyHome(t, warm, d.home)
	}
	t.Cleanup(func() {
		d.abandon()
		if log, _ := os.ReadFile(d.logs); t.Failed() {
			t.Logf("the end of the daemon's log:\n%s", withoutRoutine(log))
		}
	})
	return d
}

// copyHome leaves out what belongs to a daemon, and the reserve, whose copy would have no blocks.
func copyHome(t *testing.T, from, to string) {
	must(t, filepath.WalkDir(from, func(path string, entry os.DirEntry, err error) error {
		name := strings.TrimPrefix(path, from)
		switch {
		case err != nil || entry.IsDir():
			return errors.Join(err, os.MkdirAll(to+name, 0o700))
		case !entry.Type().IsRegular() || name == "/lock" || name == "/store/reserve":
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return errors.Join(copySparse(path, to+name), os.Chmod(to+name, info.Mode()), os.Chtimes(to+name, time.Time{}, info.ModTime()))
	}))
}

func withoutRoutine(log []byte) []byte {
	var kept []byte
	for line := range bytes.Lines(log) {
		if !bytes.Contains(line, []byte(`msg="job `)) {
			kept = append(kept, line...)
		}
	}
	most := 3000
	if bytes.Contains(kept, []byte("\ngoroutine ")) {
		most = 200_000
	}
	return kept[max(0, len(kept)-most):]
}

func command(t *testing.T, argv ...string) {
	t.Helper()
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
}

// launch does not wait for the daemon to serve.
func (d *daemon) launch() {
	log, err := os.OpenFile(d.logs, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(d.t, err)
	defer log.Close()
	cmd := exec.Command(d.program, "mount", d.mount)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "HARNESS_HOME="+d.home), log, log
	must(d.t, cmd.Start())
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		d.exit = cmd.Wait()
		close(exited)
	}()
}

func (d *daemon) alive() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.process != nil
	}
}

func (d *daemon) start() {
	d.t.Helper()
	d.launch()
	eventually(d.t, func() error {
		if !d.alive() {
			d.t.Fatalf("the daemon ended as it started: %v", d.exit)
		}
		_, err := d.request("GET", "/health", nil)
		return err
	})
	if mounts := d.mounts(); len(mounts) != 2 {
		d.t.Fatalf("a daemon has two mounts, and there are %q", mounts)
	}
}

// tryStart returns what the daemon said, if it refuses to start.
func (d *daemon) tryStart() (refusal string) {
	d.t.Helper()
	must(d.t, os.RemoveAll(d.logs))
	d.launch()
	eventually(d.t, func() error {
		if _, err := d.request("GET", "/health", nil); d.alive() {
			return err
		}
		return nil
	})
	if d.alive() {
		return ""
	}
	said, err := os.ReadFile(d.logs)
	must(d.t, err)
	return fmt.Sprintf("%v: %s", d.exit, said)
}

// repair returns what harness repair said.
func (d *daemon) repair() string {
	d.t.Helper()
	cmd := exec.Command(d.program, "repair")
	cmd.Env = append(os.Environ(), "HARNESS_HOME="+d.home)
	said, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("harness repair: %v\n%s", err, said)
	}
	return string(said)
}

// stop ends the daemon in good order, which must leave nothing behind.
func (d *daemon) stop() {
	d.t.Helper()
	defer d.watch("SIGTERM")()
	must(d.t, d.process.Signal(syscall.SIGTERM))
	if <-d.exited; d.exit != nil {
		d.t.Fatalf("the daemon ended with %v", d.exit)
	}
	if mounts, orphans := d.mounts(), children(os.Getpid()); len(mounts)+len(orphans) > 0 {
		d.t.Fatalf("the daemon left the mounts %q and the processes %v", mounts, orphans)
	}
}

// kill returns when all that the daemon had started has died with it.
func (d *daemon) kill() {
	d.t.Helper()
	must(d.t, d.process.Kill())
	<-d.exited
	if exit, ok := errors.AsType[*exec.ExitError](d.exit); !ok || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		d.t.Fatalf("the daemon had ended by itself: %v", d.exit)
	}
	eventually(d.t, buryOrphans)
}

// abandon clears up after a test that has failed.
func (d *daemon) abandon() {
	if d.alive() {
		_ = d.process.Kill()
		<-d.exited
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if errors.Join(buryOrphans(), fuse.ClearStale(d.mount), fuse.ClearStale(filepath.Join(d.home, "vm"))) == nil {
			return
		}
	}
}

// watch ends a daemon that is stuck, which frees its clients and puts its
// goroutines in the log.
func (d *daemon) watch(what string) (done func()) {
	process := d.process
	timer := time.AfterFunc(patience(), func() {
		d.t.Errorf("%s is stuck", what)
		_ = process.Signal(syscall.SIGQUIT)
	})
	return func() { timer.Stop() }
}

// hasLoggedNoError catches a failure that the next use of a sandbox has mended.
func (d *daemon) hasLoggedNoError() {
	d.t.Helper()
	if log, _ := os.ReadFile(d.logs); bytes.Contains(log, []byte("level=ERROR")) {
		consoles, _ := filepath.Glob(filepath.Join(d.mount, "*/console"))
		for _, path := range consoles {
			words, _ := os.ReadFile(path)
			d.t.Logf("%s:\n%s", path, words)
		}
		d.t.Fatalf("the daemon logged %.300s", log[bytes.Index(log, []byte("level=ERROR")):])
	}
}

func (d *daemon) create(name string) {
	d.t.Helper()
	d.tell("", "create "+name+" "+shape)
}

// tell gives a command that must succeed.
func (d *daemon) tell(box, line string) {
	d.t.Helper()
	must(d.t, tree{d}.ctl(box, line))
}

// run runs a script that must succeed.
func (d *daemon) run(box, script string) string {
	d.t.Helper()
	out, err := api{d}.run(box, script)
	must(d.t, err)
	return out
}
