package server

import (
	"context"
	"io"
	"sync"
	"syscall"

	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sync/semaphore"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// A library is the server of hugelgupf/p9 at the end of a connection in memory.
type library struct {
	input   *io.PipeWriter
	stopped chan struct{}
	broken  context.Context // ends when a reply matches no call
	abandon context.CancelFunc
	fail    func(error)
	// A rename holds this alone. The library's own lock leaves out the moment when
	// a fid is let go, and a rename that meets that moment deadlocks.
	callLock *semaphore.Weighted
	partial  wire.Message // the reply being written; the library writes one at a time

	mu      sync.Mutex
	waiting map[uint16]chan wire.Message
}

func startLibrary(attacher p9.Attacher, fail func(error)) *library {
	requests, input := io.Pipe()
	l := &library{
		input: input, stopped: make(chan struct{}), fail: fail,
		callLock: semaphore.NewWeighted(maxRequests), waiting: map[uint16]chan wire.Message{},
	}
	l.broken, l.abandon = context.WithCancel(context.Background())
	go func() {
		defer close(l.stopped)
		_ = p9.NewServer(attacher).Handle(requests, l) // always nil
	}()
	return l
}

// call returns the library's reply to a sealed request, which may be Rlerror.
// Once the library has the request, ctx no longer ends the call.
func (l *library) call(ctx context.Context, request wire.Message) (wire.Message, error) {
	hold := int64(1)
	if request.Type() == wire.Trename || request.Type() == wire.Trenameat {
		hold = maxRequests
	}
	if err := l.callLock.Acquire(ctx, hold); err != nil {
		return nil, err
	}
	defer l.callLock.Release(hold)

	reply := make(chan wire.Message, 1)
	l.mu.Lock()
	l.waiting[request.Tag()] = reply
	l.mu.Unlock()
	if _, err := l.input.Write(request); err != nil {
		return nil, err
	}
	select {
	case m := <-reply:
		return m, nil
	case <-l.broken.Done():
		return nil, syscall.EPROTO
	}
}

// Write takes the library's replies, each in several pieces.
func (l *library) Write(piece []byte) (int, error) {
	l.partial = append(l.partial, piece...)
	if len(l.partial) < wire.HeaderSize || len(l.partial) < l.partial.Size() {
		return len(piece), nil
	}
	reply := l.partial
	l.partial = nil
	l.mu.Lock()
	caller := l.waiting[reply.Tag()]
	delete(l.waiting, reply.Tag())
	l.mu.Unlock()
	if caller != nil {
		caller <- reply
		return len(piece), nil
	}
	// The library loses the tag of a request that it cannot decode.
	l.fail(fs.Errorf(syscall.EPROTO, "the 9P client sent a malformed message"))
	l.abandon()
	return len(piece), nil
}

// Close is called by the library when it has sent its last reply.
func (l *library) Close() error {
	l.abandon()
	return nil
}

func (l *library) stop() {
	_ = l.input.Close() // always nil
	<-l.stopped
}
