package guest

import (
	"context"
	"sync/atomic"

	"harness/fs/ninep"
	"harness/guest/internal/protocol"
)

// guestFiles are a client's ways to the guest's files.
type guestFiles struct {
	disk, view fileStream
	mounts     mountList
}

// A fileStream is a 9P client, made on first use and closed with the link.
type fileStream struct {
	client atomic.Pointer[ninep.Client]
	making chan struct{} // held while it is being made
}

func newGuestFiles() *guestFiles {
	return &guestFiles{disk: fileStream{making: make(chan struct{}, 1)}, view: fileStream{making: make(chan struct{}, 1)}}
}

// Files returns the client for the guest's root disk, without what is mounted on
// it. Its cache is dropped before any job's output or exit is seen.
func (c *Client) Files(ctx context.Context) (*ninep.Client, error) {
	return c.openFiles(ctx, &c.files.disk, protocol.OpenFiles)
}

// HasView reports whether the guest's init is new enough for View.
func (c *Client) HasView() bool { return c.need(protocol.FeatureMounts) == nil }

// View is Files for what jobs see, which includes shares and other mounts. It does
// not enter /proc, /sys and the like, which answer EREMOTE. Call done after each use,
// so that Files shows what it has changed.
func (c *Client) View(ctx context.Context) (view *ninep.Client, done func(), err error) {
	if err := c.need(protocol.FeatureMounts); err != nil {
		return nil, nil, err
	}
	c.settleFiles(ctx)
	view, err = c.openFiles(ctx, &c.files.view, protocol.OpenView)
	return view, c.files.disk.invalidate, err
}

func (c *Client) openFiles(ctx context.Context, f *fileStream, kind protocol.Kind) (*ninep.Client, error) {
	if err := c.link.Err(); err != nil {
		return nil, err
	}
	if files := f.client.Load(); files != nil {
		return files, nil
	}
	select {
	case f.making <- struct{}{}:
		defer func() { <-f.making }()
	case <-ctx.Done():
		return nil, unanswered(ctx)
	}
	if files := f.client.Load(); files != nil {
		return files, nil
	}
	stream, err := c.openWithin(ctx, protocol.Append(nil, kind, nil), hangUp)
	if err != nil {
		return nil, err
	}
	c.widen(stream.Stream)
	files, err := ninep.NewClient(ctx, stream)
	if err != nil {
		hangUp(stream)
		return nil, err
	}
	f.client.Store(files)
	go func() {
		<-c.Done()
		_ = files.Close()
	}()
	return files, nil
}

// settleFiles waits for the writes that their programs believe to be done. If
// ctx ends first, the call that follows says so. Only the disk is written to that way.
func (c *Client) settleFiles(ctx context.Context) {
	if files := c.files.disk.client.Load(); files != nil {
		_ = files.Settle(ctx)
	}
}

func (c *Client) invalidateFiles() {
	c.files.disk.invalidate()
	c.files.view.invalidate()
	c.files.mounts.changes.Add(1)
}

func (f *fileStream) invalidate() {
	if files := f.client.Load(); files != nil {
		files.Invalidate()
	}
}
