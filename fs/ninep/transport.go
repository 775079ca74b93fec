package ninep

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// maxCalls bounds the calls in flight, and with it the memory that replies take.
// A call has a tag below it, and the call's flush has that tag plus maxCalls.
const maxCalls = 64

// A transport pairs requests with replies on one connection. Only its own two
// goroutines touch the connection, so no caller is stuck when the peer is.
type transport struct {
	alive    context.Context // its cause is what calls fail with once it has ended
	end      context.CancelCauseFunc
	outgoing chan wire.Message
	tags     chan uint16
	spare    sync.Pool // of *longReply

	mu      sync.Mutex
	waiting map[uint16]chan wire.Message
}

func newTransport(conn io.ReadWriteCloser) *transport {
	t := &transport{
		outgoing: make(chan wire.Message), tags: make(chan uint16, maxCalls),
		waiting: map[uint16]chan wire.Message{},
	}
	for tag := range uint16(maxCalls) {
		t.tags <- tag
	}
	t.alive, t.end = context.WithCancelCause(context.Background())
	context.AfterFunc(t.alive, func() { _ = conn.Close() })
	go func() { t.lose(t.transmit(conn)) }()
	go func() { t.lose(t.receive(conn)) }()
	return t
}

// ErrLost is in the error of a call that failed because the server's machine is
// gone, or has been replaced. The kind of such an error is ESTALE.
var ErrLost = errors.New("the connection to the guest's files has ended")

// lose ends the transport. ESTALE has the kernel look a path up again, and so
// reach the connection that replaces this one.
func (t *transport) lose(cause error) {
	if !errors.Is(cause, syscall.EPROTO) {
		cause = fs.Errorf(syscall.ESTALE, "%w: %v", ErrLost, cause)
	}
	t.end(cause)
}

func (t *transport) transmit(conn io.Writer) error {
	for {
		select {
		case m := <-t.outgoing:
			if _, err := conn.Write(m); err != nil {
				return err
			}
		case <-t.alive.Done():
			return context.Cause(t.alive)
		}
	}
}

func (t *transport) receive(conn io.Reader) error {
	input := bufio.NewReader(conn)
	for {
		reply, err := wire.Read(input, wire.MaxSize, t.roomFor)
		if err != nil {
			return err
		}
		caller := t.stopWaiting(reply.Tag())
		if caller == nil {
			return fs.Errorf(syscall.EPROTO, "the guest answered tag %d, which no 9P call has", reply.Tag())
		}
		caller <- reply
	}
}

// A longReply is room that is worth using again: clearing and collecting it would
// cost more than receiving into it.
type longReply [wire.MaxSize]byte

func (t *transport) roomFor(size int) []byte {
	if size < len(longReply{})/2 {
		return make([]byte, size)
	}
	if room, ok := t.spare.Get().(*longReply); ok {
		return room[:size]
	}
	return new(longReply)[:size]
}

// recycle takes back a reply of which nothing is in use any more.
func (t *transport) recycle(reply wire.Message) {
	if cap(reply) == len(longReply{}) {
		t.spare.Put((*longReply)(reply[:cap(reply)]))
	}
}

func (t *transport) stopWaiting(tag uint16) chan wire.Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	caller := t.waiting[tag]
	delete(t.waiting, tag)
	return caller
}

// exchange sends a sealed request and waits for its reply. If it fails with sent
// set, the reply is still expected. It calls left once no request can overtake it.
func (t *transport) exchange(ctx context.Context, request wire.Message, left func()) (reply wire.Message, sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, context.Cause(ctx)
	}
	replies := make(chan wire.Message, 1)
	t.mu.Lock()
	t.waiting[request.Tag()] = replies
	t.mu.Unlock()
	for outgoing := t.outgoing; ; {
		var expected chan wire.Message // a reply counts only once the request is out
		if sent {
			expected = replies
		}
		select {
		case outgoing <- request:
			outgoing, sent = nil, true
			left()
		case reply := <-expected:
			return reply, true, nil
		case <-ctx.Done():
			return nil, sent, context.Cause(ctx)
		case <-t.alive.Done():
			return nil, false, context.Cause(t.alive)
		}
	}
}

// call returns the body of the reply to request, which names the given fids.
func (t *transport) call(ctx context.Context, request wire.Message, fids ...*fid) (*wire.Decoder, error) {
	return t.callNoting(ctx, request, func() {}, fids...)
}

// callNoting is call, with exchange's left.
func (t *transport) callNoting(ctx context.Context, request wire.Message, left func(), fids ...*fid) (*wire.Decoder, error) {
	reply, err := t.roundTrip(ctx, request, left, fids)
	if err != nil {
		return nil, err
	}
	return unwrap(request, reply)
}

func (t *transport) roundTrip(ctx context.Context, request wire.Message, left func(), fids []*fid) (wire.Message, error) {
	var tag uint16
	select {
	case tag = <-t.tags:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-t.alive.Done():
		return nil, context.Cause(t.alive)
	}
	reply, sent, err := t.exchange(ctx, request.Seal(tag), left)
	if err != nil && sent {
		t.abandon(tag, fids)
		return nil, err
	}
	t.free(tag)
	return reply, err
}

// abandon flushes a call. The server may still act on it until it has answered
// the flush, so the tag and the fids stay out of use that long.
func (t *transport) abandon(tag uint16, fids []*fid) {
	for _, f := range fids {
		f.needsClunk.Store(true)
		f.unsettled.Add(1)
	}
	go func() {
		// This fails only when the connection has, and then nothing is in use.
		_, _, _ = t.exchange(context.Background(), wire.New(wire.Tflush).U16(tag).Seal(tag+maxCalls), func() {})
		t.free(tag)
		for _, f := range fids {
			f.unsettled.Done()
		}
	}()
}

func (t *transport) free(tag uint16) {
	t.stopWaiting(tag)
	t.tags <- tag
}

func unwrap(request, reply wire.Message) (*wire.Decoder, error) {
	switch reply.Type() {
	case request.Type().Reply():
		return reply.Body(), nil
	case wire.Rlerror:
		return nil, reply.Body().Errno()
	default:
		return nil, fs.Errorf(syscall.EPROTO, "the guest answered 9P message %d with message %d", request.Type(), reply.Type())
	}
}
