package ninep

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"harness/fs/ninep/internal/wire"
)

const (
	// longRun is how much is read or written in order before pieces overlap.
	longRun = 2 << 20
	// overlap is how many pieces are then on their way at once.
	overlap = 3
	// fillTime is how long a piece waits for more bytes.
	fillTime = 50 * time.Millisecond
)

// A run is the bytes that a handle has moved in order.
type run struct{ end, length int64 }

// extend reports whether the run is long with size more bytes at off. They may
// start as far as slack from its end.
func (r *run) extend(off int64, size int, slack int64) bool {
	if off < r.end-slack || off > r.end+slack {
		r.length = 0
	}
	r.end, r.length = off+int64(size), r.length+int64(size)
	return r.length > longRun
}

// writeBehind holds a client's writes that have returned and that the server
// has not confirmed. Every other operation waits for them, so only their
// failure can tell them from plain writes.
type writeBehind struct {
	mu      sync.Mutex
	filling *outPiece
	sent    []*outPiece // oldest first; each is done only after the one before
	spare   []wire.Message
}

// An outPiece lies within one payload's worth of the file, so that whole ones are aligned.
type outPiece struct {
	handle     *handle
	off        int64
	message    wire.Message // the data follows room for the header
	whole      bool
	timer      *time.Timer
	left, done chan struct{} // closed once it is on the connection, and answered
}

func (p *outPiece) data() []byte { return p.message[wire.WriteHeaderSize:] }
func (p *outPiece) end() int64   { return p.off + int64(len(p.data())) }

// WriteLater implements fs.Deferrer.
func (h *handle) WriteLater(ctx context.Context, p []byte, off int64) (int, error) {
	b := &h.client.behind
	b.mu.Lock()
	long := h.written.extend(off, len(p), 0)
	b.mu.Unlock()
	if !long || off < 0 || h.flags&(syscall.O_APPEND|syscall.O_SYNC) != 0 {
		return h.Write(ctx, p, off)
	}
	c, release, err := h.source(ctx)
	if err != nil {
		return 0, err
	}
	defer release()
	if c != h.client {
		return 0, errRestored()
	}
	if err := b.await(ctx, overlap-1); err != nil {
		return 0, err
	}
	if err := h.takeFailure(); err != nil {
		return 0, err
	}
	b.add(h, p, off)
	return len(p), nil
}

// Flush implements fs.Deferrer. It wakes a guest only for writes that it lacks.
func (h *handle) Flush(ctx context.Context) error {
	b := &h.client.behind
	b.mu.Lock()
	pending := b.holds(h)
	b.mu.Unlock()
	if pending {
		// A write may have overtaken a pause. If there is no guest, its piece will say so.
		if _, release, err := h.source(ctx); err == nil {
			defer release()
		}
		if err := h.client.Settle(ctx); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return h.loss
}

func (b *writeBehind) holds(h *handle) bool {
	own := func(piece *outPiece) bool { return piece != nil && piece.handle == h }
	return own(b.filling) || slices.ContainsFunc(b.sent, own)
}

func (h *handle) takeLoss() (err error) {
	h.client.behind.mu.Lock()
	defer h.client.behind.mu.Unlock()
	err, h.failure, h.loss = h.loss, nil, nil
	return err
}

func (h *handle) takeFailure() (err error) {
	h.client.behind.mu.Lock()
	defer h.client.behind.mu.Unlock()
	err, h.failure = h.failure, nil
	return err
}

// Settle returns once the server has all writes that have returned.
func (c *Client) Settle(ctx context.Context) error {
	c.behind.mu.Lock()
	c.behind.send()
	c.behind.mu.Unlock()
	return c.behind.await(ctx, 0)
}

// await waits for all but the newest of the pieces sent so far.
func (b *writeBehind) await(ctx context.Context, newest int) error {
	b.mu.Lock()
	if len(b.sent) <= newest {
		b.mu.Unlock()
		return nil
	}
	awaited := b.sent[len(b.sent)-1-newest]
	b.mu.Unlock()
	select {
	case <-awaited.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *writeBehind) add(h *handle, p []byte, off int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for size := int64(h.client.payload()); len(p) > 0; {
		if b.filling == nil || b.filling.handle != h || b.filling.end() != off {
			b.send()
			b.begin(h, off)
		}
		n := min(int64(len(p)), size-off%size)
		b.filling.message = append(b.filling.message, p[:n]...)
		if p, off = p[n:], off+n; off%size == 0 {
			b.send()
		}
	}
}

func (b *writeBehind) begin(h *handle, off int64) {
	piece := &outPiece{handle: h, off: off, left: make(chan struct{}), done: make(chan struct{})}
	if last := len(b.spare) - 1; last >= 0 {
		piece.message, b.spare = b.spare[last][:wire.WriteHeaderSize], b.spare[:last]
	} else {
		piece.message = make(wire.Message, wire.WriteHeaderSize, h.client.msize)
	}
	piece.timer = time.AfterFunc(fillTime, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.filling == piece {
			b.send()
		}
	})
	b.filling = piece
}

func (b *writeBehind) send() {
	piece := b.filling
	if piece == nil {
		return
	}
	piece.timer.Stop()
	piece.whole = len(piece.data()) >= wire.OrderedWrite
	var before *outPiece
	if len(b.sent) > 0 {
		before = b.sent[len(b.sent)-1]
	}
	b.filling, b.sent = nil, append(b.sent, piece)
	go b.deliver(piece, before)
}

func (b *writeBehind) deliver(piece, before *outPiece) {
	if before != nil && before.whole && piece.whole && before.handle == piece.handle {
		<-before.left // the server keeps these in order
	} else if before != nil {
		<-before.done
	}
	leave := sync.OnceFunc(func() { close(piece.left) })
	err := piece.write(leave)
	if leave(); before != nil {
		<-before.done
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.spare = append(b.spare, piece.message)
	} else {
		h := piece.handle
		h.failure, h.loss = cmp.Or(h.failure, err), cmp.Or(h.loss, err)
	}
	if b.sent = b.sent[1:]; len(b.sent) == 0 && b.filling == nil {
		b.sent, b.spare = nil, nil
	}
	close(piece.done)
}

func (p *outPiece) write(left func()) error {
	c, f, data := p.handle.client, p.handle.fid, p.data()
	ctx, cancel := limit(context.Background())
	defer cancel()
	defer p.handle.edited()
	wire.Start(p.message, wire.Twrite).U32(f.id).U64(uint64(p.off)).U32(uint32(len(data)))
	body, err := c.transport.callNoting(ctx, p.message, left, f)
	if err != nil {
		return err
	}
	count, err := countWritten(body, len(data))
	if err == nil {
		_, err = c.write(ctx, f, data[count:], p.off+int64(count))
	}
	return err
}
