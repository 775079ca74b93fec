package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestVMMDiesWithTheDaemon(t *testing.T) {
	eachIsolation(t, func(t *testing.T, level isolation) {
		daemon := exec.CommandContext(t.Context(), self(t), daemonFlag, fmt.Sprint(int(level)), t.TempDir())
		out, err := daemon.StdoutPipe()
		must(t, err)
		must(t, daemon.Start())
		var pid int
		_, err = fmt.Fscan(out, &pid)
		must(t, err)
		vmm, err := unix.PidfdOpen(pid, 0)
		must(t, err)
		defer unix.Close(vmm)
		must(t, daemon.Process.Kill())
		if daemon.Wait() == nil {
			t.Fatal("the VMM had ended by itself")
		}
		for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
			if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(vmm), Events: unix.POLLIN}}, 1000); ended > 0 {
				return
			}
		}
		_ = unix.PidfdSendSignal(vmm, unix.SIGKILL, nil, 0)
		t.Error("the VMM outlived the daemon")
	})
}

func TestVMMOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var p *Process
	dir, result := t.TempDir(), make(chan error)
	go func() {
		runtime.LockOSThread() // so that the thread ends with this goroutine
		var err error
		p, err = Start(Spec{Binary: "sleep", Args: []string{"0.2"}, Dir: dir})
		result <- err
	}()
	must(t, <-result)
	awaitEnd(t, p)
	if got := p.Err().Error(); !strings.HasSuffix(got, " exited") {
		t.Error(got)
	}
}

func TestOnlyExtraFilesAreInherited(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	stray, err := unix.FcntlInt(w.Fd(), unix.F_DUPFD, 100)
	must(t, err)
	p, err := Start(Spec{Binary: "sleep", Args: []string{"600"}, Dir: t.TempDir(), ExtraFiles: []*os.File{r}})
	must(t, errors.Join(err, unix.Close(stray), w.Close()))
	defer p.Kill()
	if target, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/3", p.Pid())); !strings.HasPrefix(target, "pipe:") {
		t.Errorf("descriptor 3 is %q, %v", target, err)
	}
	must(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the pipe's other end is still open: %v", err)
	}
}

func TestDialUnixInADeepFolder(t *testing.T) {
	eachIsolation(t, func(t *testing.T, level isolation) {
		dir := filepath.Join(t.TempDir(), strings.Repeat("deep", 50))
		must(t, os.Mkdir(dir, 0o700))
		p := launched(t, Spec{Binary: self(t), Args: []string{standInFlag, "serve api"}, Dir: dir}, level)
		conn, err := p.DialUnix(t.Context(), "api")
		must(t, err)
		defer conn.Close()
		if got, err := io.ReadAll(conn); string(got) != "hello" {
			t.Errorf("read %q, %v", got, err)
		}
		if _, err := p.DialUnix(t.Context(), "absent"); !errors.Is(err, syscall.EIO) {
			t.Errorf("waiting for an ended process gave %v", err)
		}
	})
}

func TestErrHasTheLastWordsUnlessKilled(t *testing.T) {
	p, err := Start(Spec{Binary: "cat", Args: []string{"absent"}, Dir: t.TempDir()})
	must(t, err)
	awaitEnd(t, p)
	p.Kill()
	if got := fmt.Sprint(p.Err()); !strings.Contains(got, "exit status 1") || !strings.Contains(got, "absent") {
		t.Error(got)
	}
	p, err = Start(Spec{Binary: "sleep", Args: []string{"600"}, Dir: t.TempDir()})
	must(t, err)
	p.Kill()
	must(t, p.Err())
}

func TestBadSpecIsRefused(t *testing.T) {
	eachIsolation(t, func(t *testing.T, level isolation) {
		absent := filepath.Join(t.TempDir(), "absent")
		for _, c := range []struct {
			spec Spec
			kind syscall.Errno
		}{
			{Spec{Binary: absent}, syscall.ENOENT},
			{Spec{Binary: "true", ReadWrite: map[string]string{"disk": absent}}, syscall.ENOENT},
			{Spec{Binary: "true", ReadOnly: map[string]string{"../out": absent}}, syscall.EINVAL},
		} {
			c.spec.Dir = t.TempDir()
			if _, err := start(c.spec, level); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), absent) {
				t.Errorf("%+v gave %v", c.spec, err)
			}
		}
	})
}

func TestTailIsBoundedAndPrintable(t *testing.T) {
	var out tail
	for range 100 {
		fmt.Fprint(&out, strings.Repeat("noise\r\n", 1000))
	}
	fmt.Fprint(&out, "\x1b[2JKernel panic\a\n", strings.Repeat("registers\n", 50))
	if n := len(out.String()); n > tailBytes {
		t.Errorf("%d bytes are kept", n)
	}
	if words := out.lastWords(); !strings.HasSuffix(words, "noise | [2JKernel panic") {
		t.Errorf("%q", words)
	}
}
