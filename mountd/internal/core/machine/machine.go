package machine

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/guest"
	"harness/vmm"
)

// How long a guest may take, on a busy host and under emulation.
const (
	bootTime     = 5 * time.Minute
	restoreTime  = 2 * time.Minute
	freezeTime   = 15 * time.Second
	answerTime   = time.Minute
	shutdownTime = time.Minute
	// unmountTime is how long the host's kernel gets to let go of a container's disk.
	unmountTime = 10 * time.Second
)

// A Machine is one VMM process with its files, and the link to its guest. Its
// owner makes one call at a time, but for those that say otherwise.
type Machine struct {
	pool    *Pool
	backend vmm.Backend
	vmm     vmm.Machine
	client  *guest.Client
	shape   Shape
	disk    *cas.View
	file    *cas.Tree // the memory that it maps
	near    *cas.Tree // that, or the memory that a later fork of it maps
	memory  *cas.Tree // what the next capture's changes apply to
	discard func()    // ends the VMM and frees all the rest; may be repeated
}

// Guest returns the link to the guest.
func (m *Machine) Guest() *guest.Client { return m.client }

// Platform says what runs the machine.
func (m *Machine) Platform() vmm.Platform { return m.backend.Platform() }

// DiskOnly reports that saving the machine keeps no memory, as with a container.
func (m *Machine) DiskOnly() bool { return m.Platform().DiskOnly() }

// mountsDisk reports that the host's kernel has the machine's disk mounted.
func (m *Machine) mountsDisk() bool { return m.Platform().MountsDisk() }

// Done is closed when the VMM has ended. It may be called at any time.
func (m *Machine) Done() <-chan struct{} { return m.vmm.Done() }

// Output returns the last words of the guest's console and of the VMM, and
// whether the VMM has ended by itself. It may be called at any time.
func (m *Machine) Output() (words string, died bool) { return m.vmm.Output(), m.vmm.Err() != nil }

// Failure says why the machine is of no more use, and is nil while it works.
func (m *Machine) Failure() error {
	select {
	case <-m.vmm.Done():
		return cmp.Or(m.vmm.Err(), errors.New("its VMM is gone"))
	case <-m.client.Done():
		return errors.New("its guest broke the link")
	default:
		return nil
	}
}

// Answers is false only if the guest took longer than limit. It may be called at any time.
func (m *Machine) Answers(limit time.Duration) bool {
	// Every init answers a signal, if only to say that it has no such job.
	err := m.Ask(context.Background(), limit, func(ctx context.Context) error { return m.client.Signal(ctx, "probe", 0) })
	return !errors.Is(err, syscall.ETIMEDOUT)
}

// Shutdown asks the guest to end its programs and settle its disk. End comes next.
func (m *Machine) Shutdown(ctx context.Context) error {
	if err := m.Ask(ctx, shutdownTime, m.client.Shutdown); err != nil || m.DiskOnly() {
		return err
	}
	// Unlike a container's init, gVisor can write out only the files that it has open.
	return m.writeOut(ctx, shutdownTime)
}

// Freeze has the guest stand still with its disk written out, and gives each of
// those steps that long. End comes next.
func (m *Machine) Freeze(ctx context.Context, limit time.Duration) error {
	if err := m.Ask(ctx, limit, m.client.Freeze); err != nil {
		return err
	}
	return m.writeOut(ctx, limit)
}

// connect continues the link in m.client, or starts anew if there is none.
func (m *Machine) connect(ctx context.Context, limit time.Duration) error {
	return m.Ask(ctx, limit, func(ctx context.Context) (err error) {
		if m.client != nil {
			return m.client.Continue(ctx, m.vmm.Dial)
		}
		m.client, err = guest.Connect(ctx, m.vmm.Dial)
		return err
	})
}

// Wake puts the guest's clock, random pool and name right, and lets it run. It
// returns the jobs that the guest holds.
func (m *Machine) Wake(ctx context.Context, hostname string) (held []string, err error) {
	defer m.pool.waits.guest.since(time.Now())
	err = m.Ask(ctx, restoreTime, func(ctx context.Context) (err error) {
		held, err = m.client.Wake(ctx, hostname)
		return err
	})
	if err != nil {
		return nil, StartError{err, m}
	}
	return held, nil
}

// Ask makes a call that needs the guest, and gives up when the time is over or
// the VMM has ended.
func (m *Machine) Ask(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	go func() {
		select {
		case <-m.vmm.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := call(ctx)
	switch {
	case err == nil:
		return nil
	case m.ended() && m.vmm.Err() != nil:
		return fs.Errorf(syscall.EIO, "the machine ended: %w", m.vmm.Err())
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fs.Errorf(syscall.ETIMEDOUT, "the guest did not answer within %s; if it has hung, check out a commit", limit)
	}
	return err
}

// End ends the VMM and the link, and saves nothing.
func (m *Machine) End() {
	if m.client != nil {
		_ = m.client.Close()
	}
	m.discard()
}

func (m *Machine) ended() bool {
	select {
	case <-m.vmm.Done():
		return true
	default:
		return false
	}
}

// unmount ends a machine whose disk is mounted while that is still served, since unmounting
// writes to that. On a full host disk it would never finish.
func (m *Machine) unmount() {
	if m.vmm == nil || !m.mountsDisk() {
		return
	}
	go m.vmm.Kill()
	select {
	case <-m.vmm.Done():
	case <-time.After(unmountTime):
	}
}
