package container

import (
	"context"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"harness/vmm"
	"harness/vmm/internal/supervisor"
)

// A machine is a supervisor, and the way to its init.
type machine struct {
	*supervisor.Process
	door    *net.UnixConn // carries each connection of the link to init
	cgroups supervisor.Cgroups
}

var _ vmm.Settler = (*machine)(nil)

func start(ctx context.Context, dir string, plan supervisor.Plan) (vmm.Machine, error) {
	door, theirDoor, err := supervisor.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirDoor.Close()
	m := &machine{door: door, cgroups: plan.Cgroups}
	// A file that init sent back would keep its disk mounted.
	if err = door.CloseRead(); err == nil {
		m.Process, err = supervisor.Start(ctx, "the container", dir, plan, theirDoor)
	}
	if err != nil {
		return nil, errors.Join(err, door.Close())
	}
	go func() {
		<-m.Done()
		_ = door.Close()
	}()
	return m, nil
}

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ours, theirs, err := supervisor.SocketPair()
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
	return vmm.Capture{}, m.Settle(ctx)
}

func (m *machine) Settle(ctx context.Context) error {
	return m.Order(ctx, supervisor.Order{Pause: true})
}

func (m *machine) Resume(ctx context.Context) error { return m.Order(ctx, supervisor.Order{}) }

// SetLimits takes effect at once. /run and /dev/shm keep their sizes.
func (m *machine) SetLimits(cpus int, memory int64) error { return m.cgroups.SetLimits(cpus, memory) }

func (m *machine) Stored() error { return nil }
