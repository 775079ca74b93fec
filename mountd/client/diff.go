package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"unicode/utf8"

	"harness/mountd/wire"
)

// Diff lists the files that differ between two disks. Their patches, if asked for, make a whole one.
func (c *Client) Diff(ctx context.Context, sandbox string, request wire.Comparison) ([]wire.FileChange, error) {
	query := url.Values{"from": {request.From}, "to": {request.To}, "path": request.Paths,
		"workspace": {strconv.FormatBool(request.Workspace)}, "patch": {strconv.FormatBool(request.Patch)}}
	diff, err := ask[wire.Diff](ctx, c, http.MethodGet, sandboxPath(sandbox, "/diff?"+query.Encode()), nil)
	if err != nil {
		return nil, err
	}
	return diff.Changes, nil
}

// Merge brings file changes into the live disk. Conflicts are no error, but the result's Err makes them one.
func (c *Client) Merge(ctx context.Context, sandbox string, request wire.Merge) (wire.Merged, error) {
	request.Paths = slices.Clone(request.Paths)
	for i, path := range request.Paths {
		if !utf8.ValidString(path) { // JSON would alter it
			request.Paths[i] = strconv.Quote(path)
		}
	}
	return ask[wire.Merged](ctx, c, http.MethodPost, sandboxPath(sandbox, "/merge"), request)
}
