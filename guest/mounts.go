package guest

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"harness/guest/internal/protocol"
)

// mountsLife is how long a mount that a job makes in silence can go unnoticed.
const mountsLife = 200 * time.Millisecond

// A mountList remembers the guest's mounts briefly.
type mountList struct {
	changes atomic.Uint64 // counts the times that they may have changed
	known   atomic.Pointer[knownMounts]
}

type knownMounts struct {
	points  []string
	changes uint64
	expires time.Time
}

// MountOver returns the mount point that hides a path of the root disk from jobs,
// or "" if they see it. The path has no links in it.
func (c *Client) MountOver(ctx context.Context, path string) (string, error) {
	list := &c.files.mounts
	known, changes := list.known.Load(), list.changes.Load()
	if known == nil || known.changes != changes || time.Now().After(known.expires) {
		points, err := c.askMounts(ctx)
		if ctx.Err() != nil {
			return "", unanswered(ctx)
		}
		if err != nil { // of an init that can't tell, the host knows this much
			points = slices.Concat([]string{"/proc", "/sys", "/dev", "/run"}, c.provisions.mountPoints())
		}
		known = &knownMounts{points, changes, time.Now().Add(mountsLife)}
		list.known.Store(known)
	}
	return protocol.MountOver(known.points, path), nil
}

func (c *Client) askMounts(ctx context.Context) ([]string, error) {
	if err := c.need(protocol.FeatureMounts); err != nil {
		return nil, err
	}
	stream, err := c.ask(ctx, protocol.OpenMounts, nil)
	if err != nil {
		return nil, err
	}
	defer hangUp(stream)
	defer context.AfterFunc(ctx, func() { hangUp(stream) })()
	var mounts protocol.Mounts
	_, body, err := (&protocol.Reader{From: stream}).Next(protocol.MaxReply)
	if err == nil {
		err = protocol.Decode(body, &mounts)
	}
	return mounts.Points, err
}
