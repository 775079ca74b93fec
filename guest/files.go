package guest

import (
	"context"

	"harness/fs/ninep"
	"harness/guest/internal/protocol"
)

// Files returns the client for the guest's root disk, made on first use and
// closed with c. Its cache is dropped before any job's output or exit is seen.
func (c *Client) Files(ctx context.Context) (*ninep.Client, error) {
	if err := c.link.Err(); err != nil {
		return nil, err
	}
	if files := c.files.Load(); files != nil {
		return files, nil
	}
	select {
	case c.filesLock <- struct{}{}:
		defer func() { <-c.filesLock }()
	case <-ctx.Done():
		return nil, unanswered(ctx)
	}
	if files := c.files.Load(); files != nil {
		return files, nil
	}
	stream, err := c.openWithin(ctx, protocol.Append(nil, protocol.OpenFiles, nil), hangUp)
	if err != nil {
		return nil, err
	}
	c.widen(stream.Stream)
	files, err := ninep.NewClient(ctx, stream)
	if err != nil {
		hangUp(stream)
		return nil, err
	}
	c.files.Store(files)
	go func() {
		<-c.Done()
		_ = files.Close()
	}()
	return files, nil
}

// settleFiles waits for the writes that their programs believe to be done. If
// ctx ends first, the call that follows says so.
func (c *Client) settleFiles(ctx context.Context) {
	if files := c.files.Load(); files != nil {
		_ = files.Settle(ctx)
	}
}

func (c *Client) invalidateFiles() {
	if files := c.files.Load(); files != nil {
		files.Invalidate()
	}
}
