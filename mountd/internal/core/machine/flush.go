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
	if !m.mountsDisk() {
		c.thaw(ctx, m)
		return m.disk.Sync()
	}
	err := m.Ask(ctx, restoreTime, c.settle)
	c.resume(ctx)
	return errors.Join(err, m.disk.Sync())
}
