package inprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/guest/simulated"
	"harness/vmm"
)

// A Machine is a vmm.Machine.
type Machine struct {
	backend *Backend
	spec    vmm.Spec
	memory  *memory
	disk    file
	work    chan struct{} // tells run that there may be some
	ending  chan struct{}
	done    chan struct{}
	end     sync.Once
	err     error // set before ending is closed

	// mu is held while the guest runs, so whoever has it finds no write in flight.
	mu     sync.Mutex
	guest  *simulated.Guest
	line   *line
	paused atomic.Bool // written with mu held
	hung   bool
	ranAt  time.Time
}

func newMachine(b *Backend, spec vmm.Spec) (*Machine, error) {
	base, err := openFile(b.open, spec.Memory)
	if err != nil {
		return nil, err
	}
	disk, err := openFile(b.open, spec.Disk)
	if err != nil {
		return nil, errors.Join(err, base.Close())
	}
	return &Machine{backend: b, spec: spec, memory: newMemory(base), disk: disk, ranAt: time.Now(),
		work: make(chan struct{}, 1), ending: make(chan struct{}), done: make(chan struct{})}, nil
}

func (m *Machine) closeFiles() error { return errors.Join(m.memory.base.Close(), m.disk.Close()) }

// run is the machine's processor.
func (m *Machine) run() {
	defer close(m.done)
	for !m.ended() {
		var due <-chan time.Time
		if wait := m.runGuest(); wait != simulated.Idle {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-m.work:
		case <-m.ending:
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hangUp()
	_ = m.closeFiles() // nothing is buffered
	m.backend.forget(m)
}

func (m *Machine) runGuest() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused.Load() || m.hung {
		return simulated.Idle
	}
	if m.line != nil {
		m.guest.Receive(m.line.take())
	}
	elapsed := time.Since(m.ranAt)
	m.ranAt = m.ranAt.Add(elapsed)
	wait := m.guest.Run(elapsed)
	if err := m.guest.Err(); err != nil {
		m.endWith(err)
	} else if m.line != nil {
		m.line.give(m.guest.Transmit())
	}
	return wait
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Capture implements vmm.Machine.
func (m *Machine) Capture(ctx context.Context) (vmm.Capture, error) {
	if err := m.backend.pass(ctx, Capture); err != nil {
		return vmm.Capture{}, err
	}
	m.backend.mu.Lock()
	captures := m.backend.captures
	m.backend.mu.Unlock()

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended() {
		return vmm.Capture{}, errEnded()
	}
	m.paused.Store(true)
	if captures.LinkLost {
		m.hangUp()
	}
	state, err := m.guest.Save()
	return vmm.Capture{State: state, Changed: m.memory.changed(), Memory: pausedMemory{m},
		Stale: captures.Stale, LinkLost: captures.LinkLost}, err
}

// pausedMemory refuses the reads that a real VMM would answer with a later instant.
type pausedMemory struct{ m *Machine }

func (p pausedMemory) ReadAt(data []byte, off int64) (int, error) {
	if !p.m.paused.Load() || p.m.ended() {
		return 0, fmt.Errorf("a capture's memory was read after Resume or Kill: %w", syscall.ESTALE)
	}
	return p.m.memory.ReadAt(data, off)
}

// Resume implements vmm.Machine.
func (m *Machine) Resume(ctx context.Context) error {
	if err := m.backend.pass(ctx, Resume); err != nil {
		return err
	}
	if m.ended() {
		return errEnded()
	}
	m.proceed(func() { m.paused.Store(false) })
	m.backend.notePeak()
	return nil
}

// proceed makes a change after which the guest may run. The time before it does not count.
func (m *Machine) proceed(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.ranAt = time.Now()
	notify(m.work)
}

// Stored implements vmm.Machine.
func (m *Machine) Stored() error {
	m.memory.stored()
	return nil
}

// Kill implements vmm.Machine.
func (m *Machine) Kill() {
	m.endWith(nil)
	<-m.done
}

// Crash ends the machine as the host's kernel might end a VMM.
func (m *Machine) Crash() {
	m.endWith(errors.New("the VMM was killed"))
	<-m.done
}

// SetHung stops the guest from running and answering, or lets it again. Its
// machine can still be captured, and a machine restored from that is not hung.
func (m *Machine) SetHung(hung bool) { m.proceed(func() { m.hung = hung }) }

func (m *Machine) endWith(err error) {
	m.end.Do(func() {
		m.err = err
		close(m.ending)
	})
}

func (m *Machine) ended() bool {
	select {
	case <-m.ending:
		return true
	default:
		return false
	}
}

func errEnded() error { return fmt.Errorf("the machine has ended: %w", syscall.ESRCH) }

// Done implements vmm.Machine.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Err implements vmm.Machine.
func (m *Machine) Err() error {
	if !m.ended() {
		return nil
	}
	return m.err
}

// Output implements vmm.Machine. The guest has no console.
func (*Machine) Output() string { return "" }

// Spec is what the machine was started with.
func (m *Machine) Spec() vmm.Spec { return m.spec }

// Memory reads all of the guest's memory, as it is now.
func (m *Machine) Memory() io.ReaderAt { return m.memory }

// Hostname is the name that the guest was last woken with.
func (m *Machine) Hostname() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.guest.Hostname()
}
