package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/vmm/internal/host"
	"harness/vmm/internal/launch"
)

// A Process is the daemon's end of a supervisor. Kill, Done, Err and Output are
// as in vmm.Machine.
type Process struct {
	noun    string        // what it supervises, for sentences
	control *net.UnixConn // closing it ends the container, so it dies with this process
	replies chan Reply
	serial  int
	cgroups Cgroups
	pid     int

	output launch.Tail
	killed atomic.Bool
	done   chan struct{}
	err    error
}

// A failure is a sentence of the supervisor's, and its kind.
type failure struct {
	text string
	kind syscall.Errno
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.kind }

// Start returns once the plan's init has been started. The supervisor works in dir,
// and gets the files as its descriptors from doorFD on.
func Start(ctx context.Context, noun, dir string, plan Plan, files ...*os.File) (*Process, error) {
	if err := host.CheckThreads(); err != nil {
		return nil, fmt.Errorf("%s did not start: %w", noun, err)
	}
	p := &Process{noun: noun, cgroups: plan.Cgroups, replies: make(chan Reply, 16), done: make(chan struct{})}
	process, err := p.spawn(dir, files)
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", noun, err)
	}
	go p.tend(process)
	_ = json.NewEncoder(p.control).Encode(plan) // if it has ended, await says why
	if err := p.await(ctx); err != nil {
		p.hangUp()
		select {
		case <-p.done:
		case <-ctx.Done():
		}
		return nil, fmt.Errorf("%s did not start: %w%s", noun, err, p.output.LastWords())
	}
	return p, nil
}

func (p *Process) spawn(dir string, files []*os.File) (*exec.Cmd, error) {
	control, theirControl, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirControl.Close()
	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"harness", Flag}, Env: []string{"GOMAXPROCS=1", "PATH=" + os.Getenv("PATH")},
		Dir: dir, Stderr: &p.output, ExtraFiles: append([]*os.File{theirControl}, files...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID},
	}
	if err := process.Start(); err != nil {
		return nil, errors.Join(err, control.Close())
	}
	p.control, p.pid = control, process.Process.Pid
	return process, nil
}

// SocketPair returns a connection, and its other end for another process.
func SocketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// tend passes on the supervisor's replies, and cleans up after it.
func (p *Process) tend(process *exec.Cmd) {
	for replies := json.NewDecoder(p.control); ; {
		var reply Reply
		if replies.Decode(&reply) != nil {
			break
		}
		select {
		case p.replies <- reply:
		default: // nobody has been waiting for the last ones either
		}
	}
	status := process.Wait()
	if !p.killed.Load() {
		p.err = failure{fmt.Sprintf("%s ended (%v)%s", p.noun, status, p.output.LastWords()), syscall.EIO}
	}
	p.cgroups.Remove()
	_ = p.control.Close()
	close(p.done)
}

// await returns the reply to the latest order.
func (p *Process) await(ctx context.Context) error {
	for {
		var reply Reply
		select {
		case reply = <-p.replies:
		case <-ctx.Done():
			return ctx.Err()
		case <-p.done:
			if len(p.replies) == 0 {
				return p.gone()
			}
			continue
		}
		switch {
		case reply.Serial != p.serial:
		case reply.Text != "":
			return failure{reply.Text, reply.Errno}
		default:
			return nil
		}
	}
}

func (p *Process) gone() error {
	if p.err != nil {
		return p.err
	}
	return failure{p.noun + " was killed", syscall.ESRCH}
}

// Order gives the order its serial, and waits until it has been carried out.
func (p *Process) Order(ctx context.Context, order Order) error {
	p.serial++
	order.Serial = p.serial
	_ = json.NewEncoder(p.control).Encode(order) // if it has ended, await says why
	return p.await(ctx)
}

func (p *Process) hangUp() {
	p.killed.Store(true)
	_ = p.control.CloseWrite() // it may have ended already
}

// Kill ends the supervisor, and waits until all that it held is free.
func (p *Process) Kill() {
	p.hangUp()
	<-p.done
}

// Done is closed when the supervisor has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says why it has ended, unless that was Kill.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Output is what init and the runtime have printed.
func (p *Process) Output() string { return p.output.String() }
