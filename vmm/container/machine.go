package container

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

	"harness/vmm"
	"harness/vmm/internal/launch"
	"harness/vmm/internal/supervisor"
)

// A machine is the daemon's end of a supervisor.
type machine struct {
	control *net.UnixConn // closing it ends the container, so it dies with this process
	door    *net.UnixConn // carries each connection of the link to init
	replies chan supervisor.Reply
	serial  int
	cgroups supervisor.Cgroups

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

func start(ctx context.Context, dir string, plan supervisor.Plan) (vmm.Machine, error) {
	m := &machine{cgroups: plan.Cgroups, replies: make(chan supervisor.Reply, 16), done: make(chan struct{})}
	process, err := m.spawn(dir)
	if err != nil {
		return nil, err
	}
	go m.tend(process)
	_ = json.NewEncoder(m.control).Encode(plan) // if it has ended, await says why
	if err := m.await(ctx); err != nil {
		m.hangUp()
		select {
		case <-m.done:
		case <-ctx.Done():
		}
		return nil, fmt.Errorf("the container did not start: %w%s", err, m.output.LastWords())
	}
	return m, nil
}

func (m *machine) spawn(dir string) (*exec.Cmd, error) {
	control, theirControl, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirControl.Close()
	door, theirDoor, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	defer theirDoor.Close()
	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"harness", supervisor.Flag}, Env: []string{"GOMAXPROCS=1", "PATH=" + os.Getenv("PATH")},
		Dir: dir, Stderr: &m.output, ExtraFiles: []*os.File{theirControl, theirDoor},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID},
	}
	// A file that init sent back would keep its disk mounted.
	if err = door.CloseRead(); err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the container did not start: %w", err), control.Close(), door.Close())
	}
	m.control, m.door = control, door
	return process, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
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
func (m *machine) tend(process *exec.Cmd) {
	for replies := json.NewDecoder(m.control); ; {
		var reply supervisor.Reply
		if replies.Decode(&reply) != nil {
			break
		}
		select {
		case m.replies <- reply:
		default: // nobody has been waiting for the last ones either
		}
	}
	status := process.Wait()
	if !m.killed.Load() {
		m.err = failure{fmt.Sprintf("the container ended (%v)%s", status, m.output.LastWords()), syscall.EIO}
	}
	m.cgroups.Remove()
	_, _ = m.control.Close(), m.door.Close()
	close(m.done)
}

// await returns the reply to the latest order.
func (m *machine) await(ctx context.Context) error {
	for {
		var reply supervisor.Reply
		select {
		case reply = <-m.replies:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.done:
			if len(m.replies) == 0 {
				return m.gone()
			}
			continue
		}
		switch {
		case reply.Serial != m.serial:
		case reply.Text != "":
			return failure{reply.Text, reply.Errno}
		default:
			return nil
		}
	}
}

func (m *machine) gone() error {
	if m.err != nil {
		return m.err
	}
	return failure{"the container was killed", syscall.ESRCH}
}

func (m *machine) order(ctx context.Context, pause bool) error {
	m.serial++
	_ = json.NewEncoder(m.control).Encode(supervisor.Order{Serial: m.serial, Pause: pause}) // if it has ended, await says why
	return m.await(ctx)
}

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	deadline, _ := ctx.Deadline()
	_ = m.door.SetWriteDeadline(deadline) // if it is closed, so says the write
	if _, _, err := m.door.WriteMsgUnix([]byte{0}, unix.UnixRights(int(theirs.Fd())), nil); err != nil {
		return nil, errors.Join(fmt.Errorf("the container's init takes no connection: %w", err), ours.Close())
	}
	return ours, nil
}

// Capture leaves the disk whole. The host's kernel may still discard free blocks
// on it, and writes to it when it unmounts it.
func (m *machine) Capture(ctx context.Context) (vmm.Capture, error) {
	return vmm.Capture{}, m.order(ctx, true)
}

func (m *machine) Resume(ctx context.Context) error { return m.order(ctx, false) }

// SetLimits takes effect at once. /run and /dev/shm keep their sizes.
func (m *machine) SetLimits(cpus int, memory int64) error { return m.cgroups.SetLimits(cpus, memory) }

func (m *machine) Stored() error { return nil }

func (m *machine) hangUp() {
	m.killed.Store(true)
	_ = m.control.CloseWrite() // it may have ended already
}

func (m *machine) Kill() {
	m.hangUp()
	<-m.done
}

func (m *machine) Done() <-chan struct{} { return m.done }

func (m *machine) Err() error {
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

// Output is what init and the runtime have printed.
func (m *machine) Output() string { return m.output.String() }
