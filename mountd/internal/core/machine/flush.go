package machine

import (
	"context"
	"errors"
)

// Flush makes all that the guest has written durable on the host. It does so by
// a freeze, which is the one way to write a filesystem out that every init has.
func (m *Machine) Flush(ctx context.Context) error {
	if err := m.Ask(ctx, answerTime, m.client.Freeze); err != nil {
		return err
	}
	c := capture{machine: m}
	if !m.DiskOnly() {
		c.thaw(ctx, m)
		return m.disk.Sync()
	}
	// A container's filesystem is the host's to write out, which a capture does.
	err := m.Ask(ctx, restoreTime, func(ctx context.Context) error {
		_, err := m.vmm.Capture(ctx)
		return err
	})
	c.resume(ctx)
	return errors.Join(err, m.disk.Sync())
}
