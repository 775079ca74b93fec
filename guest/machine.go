package guest

import (
	"context"
	"crypto/rand"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// Freeze stops the guest's processes and then its filesystem, which leaves the
// disk clean. If it fails, or ctx ends first, the guest does not stay frozen.
func (c *Client) Freeze(ctx context.Context) error {
	c.settleFiles(ctx)
	c.clock.setRunning(false)
	_, err := c.control.call(ctx, protocol.Freeze, protocol.Request{Cause: c.cause(ctx)})
	if err != nil && ctx.Err() != nil {
		c.control.post(protocol.Thaw, &protocol.Request{})
	}
	c.clock.setRunning(err != nil)
	return err
}

// Thaw corrects the guest's clock and undoes Freeze. The guest thaws even if
// ctx has ended.
func (c *Client) Thaw(ctx context.Context) error {
	request := protocol.Request{Clock: time.Now().UnixNano()}
	if ctx.Err() != nil {
		c.control.post(protocol.Thaw, &request)
	}
	c.clock.setRunning(true)
	_, err := c.control.call(ctx, protocol.Thaw, request)
	return err
}

// Wake readies a guest after a boot or a restore: it reseeds the kernel's random
// pool, sets the clock and the host name, and only then thaws the guest, if it
// is frozen. It leaves the guest with this client's shares and files, and no
// others. It returns the IDs of the jobs that have not been released.
func (c *Client) Wake(ctx context.Context, hostname string) (jobs []string, err error) {
	const maxHostname, seedSize = 64, 32
	if len(hostname) > maxHostname {
		return nil, fs.Errorf(syscall.EINVAL, "the host name %q is too long; use at most %d bytes", hostname, maxHostname)
	}
	seed := make([]byte, seedSize)
	_, _ = rand.Read(seed) // it never fails
	reply, err := c.wakeProvided(ctx, protocol.Request{Clock: time.Now().UnixNano(), Seed: seed, Hostname: hostname})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(reply.Jobs, func(id string) bool { return checkID(id) != nil }) {
		return nil, c.explain(protocol.Violation("an impossible job ID"))
	}
	c.clock.setRunning(true)
	return reply.Jobs, nil
}

// Shutdown ends the guest's processes and leaves its disk clean and no longer
// written to. The caller then kills the VMM.
func (c *Client) Shutdown(ctx context.Context) error {
	c.settleFiles(ctx)
	_, err := c.control.call(ctx, protocol.Shutdown, protocol.Request{})
	return err
}
