package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Backup copies the daemon's home to a folder of its host, or brings that copy up to date.
func (c *Client) Backup(ctx context.Context, request wire.Backup) (wire.BackedUp, error) {
	return ask[wire.BackedUp](ctx, c, http.MethodPost, "/backup", request)
}
