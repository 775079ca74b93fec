package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"harness/mountd/wire"
)

// Diff lists the files that differ between two refs. An empty from is head, and
// an empty to is the live disk.
func (c *Client) Diff(ctx context.Context, sandbox, from, to string, withPatches bool) ([]wire.FileChange, error) {
	query := url.Values{"from": {from}, "to": {to}, "patch": {strconv.FormatBool(withPatches)}}
	diff, err := ask[wire.Diff](ctx, c, http.MethodGet, sandboxPath(sandbox, "/diff?"+query.Encode()), nil)
	return diff.Changes, err
}
