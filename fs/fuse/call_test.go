package fuse_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// blocked starts a command and returns when its call is waiting at the gate.
func (r *rig) blocked(args ...string) *exec.Cmd {
	r.Helper()
	r.forgetEvents()
	cmd := r.command(args...)
	r.must(cmd.Start())
	r.await("waiting")
	return cmd
}

// storm sends harmless signals to every thread of a process.
func (r *rig) storm(pid int) {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	r.must(err)
	for range 30 {
		for _, thread := range threads {
			var tid int
			_, _ = fmt.Sscan(thread.Name(), &tid)
			for _, sig := range []syscall.Signal{syscall.SIGURG, syscall.SIGCHLD, syscall.SIGWINCH} {
				_ = unix.Tgkill(pid, tid, sig)
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
}

const pythonHandles = "import os, signal\n" +
	"for s in 'URG CHLD WINCH INT TERM HUP QUIT'.split(): signal.signal(signal.Signals['SIG' + s], lambda *_: None)\n"

func TestHarmlessSignalsNeitherFailNorRepeatACall(t *testing.T) {
	for name, script := range map[string]string{
		"bash":   `trap : URG CHLD WINCH; echo gate > $0`,
		"python": `exec python3 -c "` + pythonHandles + `with open('$0', 'w') as f: f.write('gate')"`,
		"node":   `exec node -e "process.on('SIGWINCH', () => {}); require('fs').writeFileSync('$0', 'gate')"`,
		"go":     `exec "$GO" close $0 gate`,
	} {
		for _, file := range []string{"ctl", "exec"} {
			t.Run(name+" "+file, func(t *testing.T) {
				t.Parallel()
				r := mountTree(t, "")
				cmd := r.blocked("bash", "-c", script, file)
				r.storm(cmd.Process.Pid)
				r.lift()
				r.must(cmd.Wait())
				if r.count("waiting") != 1 || r.count("cancelled") != 0 {
					t.Errorf("the tree saw %q", r.events())
				}
			})
		}
	}
}

func TestFatalSignalEndsACallEvenAfterHarmlessOnes(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	for _, file := range []string{"ctl", "exec"} {
		for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGUSR1} {
			cmd := r.blocked("dash", "-c", "trap : WINCH; echo gate > "+file)
			r.storm(cmd.Process.Pid)
			r.must(cmd.Process.Signal(sig))
			_ = cmd.Wait()
			if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != sig {
				t.Errorf("%v on %s: the writer ended with %v", sig, file, cmd.ProcessState)
			}
			r.await("cancelled")
			r.await("closed")
		}
	}
}

func TestHandledRequestToEndCancelsACall(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		cmd := r.blocked("python3", "-c", pythonHandles+
			"try: os.write(os.open('ctl', os.O_WRONLY), b'gate')\nexcept OSError as e: os._exit(e.errno)")
		r.must(cmd.Process.Signal(sig))
		_ = cmd.Wait()
		if got := syscall.Errno(cmd.ProcessState.ExitCode()); got != syscall.ECANCELED || r.count("command") != 1 {
			t.Errorf("%v: the write gave %q, and the tree saw %q", sig, got, r.events())
		}
	}
}

func TestSlowWriteStallsNoOtherWriter(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	slow := r.blocked("sh", "-c", "echo gate > ctl")
	r.expect(`for i in $(seq 40); do echo quick > ctl & echo quick >> ctl & done; wait; cat ctl; chmod 600 ctl`, "")
	if got := r.count("command quick"); got != 80 {
		t.Errorf("%d of 80 commands arrived", got)
	}
	r.lift()
	r.must(slow.Wait())
}

func TestBlockedReadOfAStreamStallsNoWrite(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`exec 3<> pty; { read -u 3 line; echo $line; } & sleep 0.1; echo keys >&3; wait`, "keys")
}

func TestErrors(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.refuse("echo errno 17 > ctl", syscall.EEXIST)
	r.refuse("echo errno 5 > ctl", syscall.EIO)
	r.refuse("echo errno 38 > ctl", syscall.ENOTSUP)
	if strings.Contains(r.events(), "ERROR") {
		t.Errorf("an error with a kind was logged: %s", r.events())
	}
	r.refuse("echo errno 4 > ctl", syscall.EIO)
	r.refuse("echo errno 600 > ctl", syscall.EIO)
	r.refuse("echo fail > ctl", syscall.EIO)
	r.await(`op=write path=/ctl error="a failure of no kind"`)
	r.refuse("echo panic > ctl", syscall.EIO)
	r.await(`cause="as told"`)
	r.expect("cat status", "ready")
}

func TestMissingInterfacesAreRefused(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`echo x > $D/file; mkdir $D/dir`, "")
	for dir, want := range map[string]syscall.Errno{"watched": syscall.EPERM, "frozen": syscall.EROFS} {
		for _, script := range []string{
			"rm -f file", "rmdir dir", "mv file other", "mkdir new", ": > new", "mkfifo new",
			"ln file new", "ln -s file new", "chmod 600 file", "truncate -s 1 file",
		} {
			r.refuse("cd "+dir+"; "+script, want)
		}
	}
	r.refuse("echo x > status", syscall.EPERM)
	r.refuse("echo x > frozen/file", syscall.EROFS)
	r.refuse("dd if=/dev/null of=watched/file conv=fsync,notrunc", syscall.ENOTSUP)
	r.refuse("fallocate -l 1 watched/file", syscall.ENOTSUP)
	if err := unix.Setxattr(r.mnt("watched/file"), "user.a", nil, 0); !errors.Is(err, syscall.ENOTSUP) {
		t.Errorf("setxattr gave %v", err)
	}
	// None of that has turned an operation off for the rest of the mount.
	r.must(unix.Setxattr(r.mnt("live/file"), "user.a", nil, 0))
	r.expect("cat $D/file; fallocate -l 5 live/file; stat -c %s $D/file", "x\n5")
}
