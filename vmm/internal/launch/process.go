package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Process is a confined program. Its methods may be called at any time.
type Process struct {
	name, dir string
	process   *os.Process
	output    tail
	killed    atomic.Bool
	done      chan struct{}
	status    error // of waiting for it
	err       error
}

// Pid is the program's process ID, as the caller sees it.
func (p *Process) Pid() int { return p.process.Pid }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the program and waits until it is gone.
func (p *Process) Kill() {
	p.killed.Store(true)
	_ = p.process.Kill()
	<-p.done
}

// Err says why the program ended. It is nil while it runs, and if Kill ended it.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Output returns the last few kilobytes that the program printed.
func (p *Process) Output() string { return p.output.String() }

func (p *Process) ended(status error, outOfMemory bool) {
	p.status = status
	how := "exited"
	switch {
	case p.killed.Load():
		return
	case outOfMemory:
		how = "ran out of memory"
	case endedBy(status, syscall.SIGBUS):
		how = "could not read its guest's memory (check names any damage in the store)"
	case status != nil:
		how = fmt.Sprintf("ended (%v)", status)
	}
	p.err = report{Text: p.name + " " + how + p.output.lastWords(), Errno: syscall.EIO}
}

func endedBy(status error, signal syscall.Signal) bool {
	exit, ok := errors.AsType[*exec.ExitError](status)
	return ok && exit.Sys().(syscall.WaitStatus).Signal() == signal
}

// DialUnix connects to a socket in the program's folder, waiting until the
// program listens there, it ends, or ctx does.
func (p *Process) DialUnix(ctx context.Context, name string) (net.Conn, error) {
	for delay := 250 * time.Microsecond; ; delay = min(delay+delay/4, 20*time.Millisecond) {
		conn, err := dialPath(ctx, filepath.Join(p.dir, name))
		if !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is not listening on %s: %w", p.name, name, ctx.Err())
		case <-p.done:
			if p.err != nil {
				return nil, p.err
			}
			return nil, fmt.Errorf("%s was killed: %w", p.name, syscall.ESRCH)
		}
	}
}

// dialPath goes through a descriptor, because a socket's address holds only
// 108 bytes and because a link in the VMM's folder must not be followed.
func dialPath(ctx context.Context, path string) (net.Conn, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", "/proc/self/fd/"+strconv.Itoa(fd))
}
