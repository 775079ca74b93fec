package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/buildcontext"
	"harness/mountd/wire"
)

// Build makes an image, and tells report how that goes. Here the order's Dir and
// File are paths on this machine. The build ends with ctx.
func (c *Client) Build(ctx context.Context, order wire.Build, report func(wire.BuildEvent)) (wire.Image, error) {
	folder, err := buildcontext.Open(order.Dir, order.File)
	if err != nil {
		return wire.Image{}, err
	}
	query := url.Values{"name": {order.Name}, "file": {buildcontext.PackedFile}, "target": {order.Target}, "arg": order.Args,
		"no_cache": {strconv.FormatBool(order.NoCache)}, "start": {order.Start}, "ready": {order.Ready}, "ready_timeout": {order.ReadyTimeout}}
	for name, values := range order.Keys {
		query[name] = values
	}
	packed := folder.Reader()
	defer packed.Close()
	response, err := c.sendWith(ctx, http.MethodPost, "/build?"+query.Encode(), http.Header{"Content-Type": {"application/x-tar"}}, packed)
	if err != nil {
		if unread := packed.Failure(); unread != nil {
			err = unread
		}
		return wire.Image{}, err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event wire.BuildEvent
		switch err := events.Decode(&event); {
		case ctx.Err() != nil:
			return wire.Image{}, ctx.Err()
		case err != nil:
			return wire.Image{}, fs.Errorf(syscall.EIO, "the daemon broke off the build (%w); build again to go on from the last finished step", err)
		case event.Error != nil:
			return wire.Image{}, event.Err()
		case event.Image != nil:
			return *event.Image, nil
		}
		report(event)
	}
}
