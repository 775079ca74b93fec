package machine

import (
	"context"
	"errors"
	"os"

	"harness/cas"
	"harness/vmm"
)

// Refit returns a stored disk as a machine of that shape is to have it, or says
// why none can run on it. It changes nothing that exists.
//
// Nothing on the host touches a VM's filesystem: a trial machine boots on it, with
// no network and no job, and its own kernel grows it. A back end that mounts its disks gets a copy of the files.
func (p *Pool) Refit(ctx context.Context, tx *cas.Tx, backend vmm.Backend, shape Shape, old cas.Root) (cas.Root, error) {
	grows := shape.Disk > old.Size
	if backend.Platform().MountsDisk() && !grows {
		return old, nil
	}
	padded, err := tx.WriteTree(old, shape.Disk, nil, nil)
	if err != nil {
		return old, err
	}
	dir, err := os.MkdirTemp(p.config.Scratch, "resize")
	if err != nil {
		return old, err
	}
	defer os.RemoveAll(dir)
	disk, err := p.config.Store.OpenView(padded, dir, 0)
	if err != nil {
		return old, err
	}
	defer disk.Close()
	if backend.Platform().MountsDisk() {
		return p.Rebuild(tx, backend, disk)
	}
	if err := p.tryOut(ctx, backend, shape, disk, grows); err != nil || !grows {
		return old, err
	}
	if _, err := disk.Seal(); err != nil {
		return old, err
	}
	return WriteDisk(tx, disk)
}

// tryOut boots a machine and ends it. If grow is set, it leaves a clean filesystem that fills the disk.
func (p *Pool) tryOut(ctx context.Context, backend vmm.Backend, shape Shape, disk *cas.View, grow bool) error {
	m, err := p.Boot(backend, shape, disk)
	if err != nil {
		return err
	}
	defer m.End()
	if _, err := m.Wake(ctx, "harness"); err != nil || !grow {
		return err
	}
	if err := m.Ask(ctx, bootTime, m.client.Grow); err != nil {
		return StartError{err, m}
	}
	return m.Shutdown(ctx)
}

// A stretcher is a vmm.Machine whose limits can change while it runs.
type stretcher interface {
	SetLimits(cpus int, memory int64) error
}

// CanStretchTo reports whether the machine can take a shape with no boot. Less
// memory takes one, since the kernel would kill processes to get it.
func (m *Machine) CanStretchTo(shape Shape) bool {
	_, can := m.vmm.(stretcher)
	return can && shape.Disk == m.shape.Disk && shape.Memory >= m.shape.Memory
}

// Stretch gives the running machine a shape that it can stretch to, unless that or record fails.
func (m *Machine) Stretch(shape Shape, record func() error) error {
	limits := m.vmm.(stretcher)
	err := limits.SetLimits(shape.CPUs, shape.Memory)
	if err == nil {
		err = record()
	}
	if err != nil {
		return errors.Join(err, limits.SetLimits(m.shape.CPUs, m.shape.Memory))
	}
	m.shape = shape
	return nil
}
