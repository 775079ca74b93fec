package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// These are the API's bodies for remotes.
type (
	RemoteInfo = wire.Remote
	CloneOrder = wire.Clone
)

// Remotes lists the daemon's remotes.
func (c *Client) Remotes(ctx context.Context) ([]RemoteInfo, error) {
	return ask[[]RemoteInfo](ctx, c, http.MethodGet, "/remotes")
}

// RemoteSandboxes lists the names of a remote's sandboxes.
func (c *Client) RemoteSandboxes(ctx context.Context, remote string) ([]string, error) {
	return ask[[]string](ctx, c, http.MethodGet, "/remotes/"+segment(remote)+"/sandboxes")
}

// AddRemote adds one. With force the name may be taken.
func (c *Client) AddRemote(ctx context.Context, name, address string, force bool) error {
	_, err := post[wire.Done](ctx, c, "/remotes", wire.AddRemote{Name: name, URL: address, Force: force})
	return err
}

// Clone makes a running sandbox from a remote's.
func (c *Client) Clone(ctx context.Context, order CloneOrder) (Sandbox, error) {
	return post[Sandbox](ctx, c, "/clone", order)
}

// Import makes a running sandbox from an export. The order's Source and Lazy are not used.
func (c *Client) Import(ctx context.Context, file io.Reader, order CloneOrder) (Sandbox, error) {
	query := url.Values{"name": {order.Name}, "branch": {order.Branch}, "backend": {order.Backend}, "net": {order.Net},
		"boot": {strconv.FormatBool(order.Boot)}}
	var made Sandbox
	response, err := c.send(ctx, http.MethodPut, "/import?"+query.Encode(), "application/x-tar", file)
	if err != nil {
		return made, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&made)
	return made, err
}

// Export writes a sandbox's history, one commit or its files. After an error,
// what it has written is not whole.
func (c *Client) Export(ctx context.Context, sandbox, ref, format string, w io.Writer) error {
	query := url.Values{"ref": {ref}, "format": {format}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+sandboxPath(sandbox, "/export?"+query.Encode()), nil)
	if err != nil {
		return err
	}
	request.Header = c.header()
	request.Header.Set("TE", "trailers")
	response, err := c.http.Do(request)
	if err != nil {
		return c.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusal(response)
	}
	if _, err := io.Copy(w, response.Body); err != nil {
		return fs.Errorf(fs.Errno(err), "the export was cut short: %w", err)
	}
	if text := response.Trailer.Get(wire.ArchiveError); text != "" {
		reason := wire.ErrorOf(syscall.EIO)
		_ = json.Unmarshal([]byte(text), &reason)
		return reason.Err()
	}
	return nil
}
