package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"harness/vmm"
	"harness/vmm/internal/supervisor"
)

// A machine is a supervisor, its guest's link, and what is known of its memory.
type machine struct {
	*supervisor.Process
	backend *backend
	limits  *limits
	memory  int64 // its size

	stored placement // what the next capture's changes apply to
	latest *entry    // the last capture

	mu   sync.Mutex
	held *entry   // that capture, until Resume or Kill
	line *os.File // like a serial port, it outlasts every connection
	conn net.Conn
}

var _ vmm.Settler = (*machine)(nil)

func (b *backend) start(ctx context.Context, spec vmm.Spec, plan supervisor.Plan, files ...*os.File) (*machine, error) {
	ours, theirs, err := supervisor.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	defer ours.Close()
	m := &machine{backend: b, memory: spec.MemorySize, limits: &limits{cgroups: plan.Cgroups, cpus: plan.CPUs, memory: plan.Memory}}
	if m.line, err = ours.File(); err != nil {
		return nil, err
	}
	if m.Process, err = supervisor.Start(ctx, "gVisor", spec.Dir, plan, append([]*os.File{theirs}, files...)...); err != nil {
		return nil, errors.Join(err, m.line.Close())
	}
	go func() {
		<-m.Done()
		m.mu.Lock()
		defer m.mu.Unlock()
		_ = m.line.Close()
	}()
	if err := m.limits.add(-lentCPUs, 0); err != nil {
		m.Kill()
		return nil, fmt.Errorf("gVisor's limits could not be set: %w", err)
	}
	return m, nil
}

func (m *machine) Dial(context.Context) (_ net.Conn, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.Done():
		return nil, fmt.Errorf("gVisor has ended: %w", syscall.ESRCH)
	default:
	}
	if m.conn != nil {
		_ = m.conn.Close() // it may have been
	}
	m.conn, err = net.FileConn(m.line)
	return m.conn, err
}

// Capture leaves the disk whole. The host's kernel may still discard free blocks
// on it, and writes to it when it unmounts it.
func (m *machine) Capture(ctx context.Context) (vmm.Capture, error) {
	if m.latest != nil {
		m.backend.cache.drop(m.latest)
	}
	taken, err := m.checkpoint(ctx)
	if err != nil {
		return vmm.Capture{}, err
	}
	settled := make(chan error, 1)
	go func() { settled <- m.Settle(ctx) }()
	capture, err := m.describe(taken)
	if err = errors.Join(err, <-settled); err != nil {
		taken.free()
		return vmm.Capture{}, err
	}
	m.backend.cache.add(taken, capture.State)
	m.latest = taken
	m.hold(taken)
	return capture, nil
}

// checkpoint raises the machine's limit while the files exist, as the host counts them as its memory.
func (m *machine) checkpoint(ctx context.Context) (taken *entry, err error) {
	room := m.memory + overhead
	defer func() { _ = m.limits.add(-lentCPUs, -room) }() // if that fails, the limit falls later
	if err := m.limits.add(lentCPUs, room); err != nil {
		return nil, err
	}
	if err := m.Order(ctx, supervisor.Order{Pause: true, Checkpoint: true}); err != nil {
		return nil, err
	}
	taken = new(entry)
	if taken.files, err = m.TakeCheckpoint(); err != nil {
		return nil, err
	}
	if err := taken.measure(m.memory); err != nil {
		taken.close()
		return nil, err
	}
	room -= taken.size
	limits, size := m.limits, taken.size
	taken.closed = func() { _ = limits.add(0, -size) } // the machine may have gone
	return taken, nil
}

func (m *machine) describe(taken *entry) (vmm.Capture, error) {
	s, prints, err := taken.read(m.backend.prints)
	if err != nil {
		return vmm.Capture{}, err
	}
	var u update
	if taken.placement, u, err = m.stored.place(prints, int(m.memory/vmm.PageSize)); err != nil {
		return vmm.Capture{}, err
	}
	s.slots = taken.slots
	return vmm.Capture{State: s.encode(), Changed: u.changed, Zeroed: u.zeroed, Memory: changedMemory{u, taken.pages()}}, nil
}

// hold keeps a capture's pages readable, in place of the last one's.
func (m *machine) hold(taken *entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held != nil {
		m.backend.cache.release(m.held)
	}
	m.held = taken
}

func (m *machine) Settle(ctx context.Context) error {
	return m.Order(ctx, supervisor.Order{Pause: true})
}

func (m *machine) Resume(ctx context.Context) error {
	m.hold(nil)
	return m.Order(ctx, supervisor.Order{})
}

func (m *machine) Stored() error {
	m.stored = m.latest.placement
	return nil
}

func (m *machine) Kill() {
	m.Process.Kill()
	m.hold(nil)
}

// limits are those of a machine's cgroups.
type limits struct {
	cgroups supervisor.Cgroups

	mu     sync.Mutex
	cpus   int
	memory int64
}

func (l *limits) add(cpus int, memory int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cpus += cpus
	l.memory += memory
	return l.cgroups.SetLimits(l.cpus, l.memory)
}
