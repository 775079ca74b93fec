package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/vmm"
	"harness/vmm/internal/launch"
	"harness/vmm/internal/pages"
)

const (
	maxState = 16 << 20
	// diskRetry is how often a guest that met a full disk tries again.
	diskRetry = 500 * time.Millisecond
	// exitGrace is how long a VMM that has closed its monitor gets to say why.
	exitGrace = 10 * time.Second
)

type machine struct {
	*launch.Process
	dir    string
	link   *link
	memory *memory
	// incoming takes the device state of a restore.
	incoming *net.UnixConn
	// timerSpoilt is set by watchTimer.
	timerSpoilt atomic.Bool

	mu      sync.Mutex // guards the rest
	monitor *monitor
	paused  bool
}

// start runs QEMU, and waits until it has made the machine.
func start(ctx context.Context, command launch.Spec) (*machine, error) {
	if command.CPUs < 1 || command.Memory <= 0 || command.Memory%(1<<20) != 0 {
		return nil, fmt.Errorf("a machine needs a CPU and a whole number of MiB of memory: %w", syscall.EINVAL)
	}
	givenBack := pages.NewSet(command.Memory)
	command.Punched = func(offset, length int64) { givenBack.Add(vmm.Extent{Offset: offset, Length: length}) }
	process, sockets, err := launchConnected(command)
	if err != nil {
		return nil, err
	}
	m := &machine{
		Process:  process,
		dir:      command.Dir,
		link:     newLink(sockets[linkFD], process.Pid(), command.Memory),
		memory:   newMemory(process.Pid(), command.Memory, givenBack),
		monitor:  newMonitor(sockets[monitorFD]),
		incoming: sockets[stateFD],
	}
	go m.tend()
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.explain(m.monitor.greet(ctx)); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// tend keeps retrying a guest that a full disk has stopped, and cleans up after the VMM.
func (m *machine) tend() {
	defer m.monitor.conn.Close()
	defer m.link.close()
	defer m.incoming.Close()
	var retry <-chan time.Time
	for {
		select {
		case <-m.Done():
			return
		case <-m.monitor.stalled:
			retry = time.After(diskRetry)
		case <-retry:
			m.mu.Lock()
			if !m.paused {
				_ = m.monitor.send(request{Execute: "cont"})
			}
			m.mu.Unlock()
		}
	}
}

// explain replaces the news that the VMM has ended with the reason.
func (m *machine) explain(err error) error {
	if !errors.Is(err, errMonitorClosed{}) {
		return err
	}
	select {
	case <-m.Done():
		if reason := m.Err(); reason != nil {
			return reason
		}
	case <-time.After(exitGrace):
	}
	return err
}

func (m *machine) Dial(context.Context) (net.Conn, error) {
	select {
	case <-m.Done():
		return nil, m.explain(errMonitorClosed{})
	default:
		return m.link.dial()
	}
}

func (m *machine) Capture(ctx context.Context) (vmm.Capture, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused = true
	m.link.hold()
	m.memory.forgetCapture()
	// Stopping drains the disk, and flushes it only if the guest has not.
	if _, err := m.monitor.call(ctx, request{Execute: "stop"}); err != nil {
		return vmm.Capture{}, m.explain(err)
	}
	state, err := m.saveDevices(ctx)
	if err != nil {
		return vmm.Capture{}, m.explain(err)
	}
	capture, err := m.memory.capture()
	if err != nil {
		return vmm.Capture{}, fmt.Errorf("can't read QEMU's memory: %w", err)
	}
	capture.State = state
	return capture, nil
}

func (m *machine) saveDevices(ctx context.Context) ([]byte, error) {
	path := filepath.Join(m.dir, stateFile)
	defer os.Remove(path)
	// Despite its name, the command needs no Xen.
	if _, err := m.monitor.call(ctx, request{Execute: "xen-save-devices-state", Arguments: &saveArgs{Filename: stateFile}}); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	state, err := io.ReadAll(io.LimitReader(file, maxState))
	if len(state) == maxState {
		return nil, fmt.Errorf("QEMU's device state is absurdly large: %w", syscall.EFBIG)
	}
	return state, err
}

func (m *machine) Resume(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused = false
	m.link.release()
	_, err := m.monitor.call(ctx, request{Execute: "cont"})
	return m.explain(err)
}

func (m *machine) Stored() error {
	m.memory.stored()
	return nil
}
