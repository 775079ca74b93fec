package guest

import (
	"context"

	"harness/guest/internal/protocol"
)

// Grow makes the filesystem of a VM that has just booted fill its disk.
func (c *Client) Grow(ctx context.Context) error {
	_, err := c.control.call(ctx, protocol.Grow, protocol.Request{})
	return err
}
