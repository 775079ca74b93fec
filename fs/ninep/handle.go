package ninep

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

const (
	// parallelPieces is how many messages of one large read are in flight.
	parallelPieces = 4
	// closeWait is how long Close waits for the guest to close a written file,
	// which until then cannot be executed there.
	closeWait = 250 * time.Millisecond
)

// A handle is an open file of one client.
type handle struct {
	source Source
	client *Client
	fid    *fid
	flags  int
	ahead  readAhead
	edits  *atomic.Uint64

	// Guarded by the lock of the client's writeBehind.
	written run
	// A deferred write's failure, until a write and until Sync has reported it.
	// A program that repeats its failed write must still learn of the hole.
	failure, loss error
}

func (h *handle) use(ctx context.Context, operation func(context.Context, *Client) error) error {
	return h.source.use(ctx, func(ctx context.Context, c *Client) error {
		if c != h.client {
			return errRestored()
		}
		return operation(ctx, c)
	})
}

func errRestored() error {
	return fs.Errorf(syscall.ESTALE, "%w: the guest was restored or restarted while this file was open; open it again", ErrLost)
}

// payload is the most data that one message carries.
func (c *Client) payload() int { return c.msize - wire.IOOverhead }

func (h *handle) Read(ctx context.Context, p []byte, off int64) (total int, err error) {
	if off < 0 {
		return 0, syscall.EINVAL
	}
	err = h.use(ctx, func(ctx context.Context, c *Client) (err error) {
		if total, err = h.readFromAhead(ctx, p, off); err != nil || total == len(p) {
			return err
		}
		rest, err := c.read(ctx, h.fid, p[total:], off+int64(total))
		total += rest
		return err
	})
	return total, err
}

// read fills p unless the file ends first.
func (c *Client) read(ctx context.Context, f *fid, p []byte, off int64) (int, error) {
	if len(p) <= c.payload() {
		return c.readPiece(ctx, f, p, off)
	}
	pieces := slices.Collect(slices.Chunk(p, c.payload()))
	counts := make([]int, len(pieces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPieces)
	for i, piece := range pieces {
		group.Go(func() (err error) {
			counts[i], err = c.readPiece(ctx, f, piece, off+int64(i*c.payload()))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	total := 0
	for _, count := range counts {
		if total += count; count < c.payload() {
			break
		}
	}
	return total, nil
}

func (c *Client) readPiece(ctx context.Context, f *fid, p []byte, off int64) (int, error) {
	data, reply, err := c.readData(ctx, f, off, len(p))
	defer c.transport.recycle(reply)
	return copy(p, data), err
}

// readData returns the bytes, and the reply that they are part of.
func (c *Client) readData(ctx context.Context, f *fid, off int64, size int) (data []byte, reply wire.Message, err error) {
	request := f.request(wire.Tread).U64(uint64(off)).U32(uint32(size))
	if reply, err = c.transport.roundTrip(ctx, request, func() {}, []*fid{f}); err != nil {
		return nil, nil, err
	}
	body, err := unwrap(request, reply)
	if err != nil {
		return nil, nil, err
	}
	if data = body.Data(); len(data) > size {
		return nil, nil, fs.Errorf(syscall.EPROTO, "the guest sent %d bytes for a read of %d", len(data), size)
	}
	return data, reply, body.Err()
}

func (h *handle) Write(ctx context.Context, p []byte, off int64) (total int, err error) {
	if off < 0 {
		return 0, syscall.EINVAL
	}
	err = h.use(ctx, func(ctx context.Context, c *Client) (err error) {
		if err := h.takeFailure(); err != nil {
			return err
		}
		defer h.edited()
		total, err = c.write(ctx, h.fid, p, off)
		return err
	})
	return total, err
}

// write sends one piece at a time, so that appends stay in order and a failure
// leaves no hole.
func (c *Client) write(ctx context.Context, f *fid, p []byte, off int64) (int, error) {
	total := 0
	for total < len(p) {
		piece := p[total:min(len(p), total+c.payload())]
		body, err := c.call(ctx, f.request(wire.Twrite).U64(uint64(off)+uint64(total)).Data(piece), f)
		if err != nil {
			return total, err
		}
		count, err := countWritten(body, len(piece))
		if total += count; err != nil {
			return total, err
		}
	}
	return total, nil
}

func countWritten(reply *wire.Decoder, sent int) (int, error) {
	count := int(reply.U32())
	if count == 0 || count > sent {
		return 0, fs.Errorf(syscall.EPROTO, "the guest claims to have written %d bytes of %d", count, sent)
	}
	return count, nil
}

func (h *handle) Stat(ctx context.Context) (attr fs.Attr, err error) {
	err = h.use(ctx, func(ctx context.Context, _ *Client) (err error) {
		attr, err = h.stat(ctx)
		return err
	})
	return attr, err
}

func (h *handle) stat(ctx context.Context) (fs.Attr, error) {
	c, q := h.client, question{file: h.fid}
	if known, ok := c.cache.get(q); ok {
		return known.attr, nil
	}
	asked := c.cache.ticket()
	body, err := c.call(ctx, h.fid.request(wire.Tgetattr).U64(wire.BasicAttrs), h.fid)
	if err != nil {
		return fs.Attr{}, err
	}
	attr := body.Attr()
	if body.Err() != nil || attr.Type() != syscall.S_IFREG {
		return fs.Attr{}, fs.Errorf(syscall.EPROTO, "the guest gave an open file impossible attributes")
	}
	c.cache.put(q, answer{attr: attr, asked: asked})
	return attr, nil
}

func (h *handle) SetAttr(ctx context.Context, change fs.Change) error {
	return h.use(ctx, func(ctx context.Context, c *Client) error {
		defer h.edited()
		return c.tell(ctx, h.fid.request(wire.Tsetattr).Change(change), h.fid)
	})
}

func (h *handle) Sync(ctx context.Context) error {
	return h.use(ctx, func(ctx context.Context, c *Client) error {
		return cmp.Or(h.takeLoss(), c.tell(ctx, h.fid.request(wire.Tfsync).U32(0), h.fid))
	})
}

func (h *handle) Allocate(ctx context.Context, mode uint32, off, size int64) error {
	return h.use(ctx, func(ctx context.Context, c *Client) error {
		defer h.edited()
		return c.tell(ctx, h.fid.request(wire.Tallocate).U32(mode).U64(uint64(off)).U64(uint64(size)), h.fid)
	})
}

// Close cannot fail: Flush is what reports on deferred writes.
func (h *handle) Close() error {
	clunked := make(chan struct{})
	go func() {
		defer close(clunked)
		_ = h.Flush(context.Background())
		h.ahead.fetching.Wait()
		h.client.fids.clunk(h.fid)
	}()
	if h.flags&syscall.O_ACCMODE != syscall.O_RDONLY {
		select {
		case <-clunked:
		case <-time.After(closeWait):
		}
	}
	return nil
}
