package link

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"harness/fs"
)

const (
	// A vsock connection can be reset without a word to the host, so a hello
	// is given up after a while. The while doubles, for the sake of slow guests.
	firstPatience = time.Second
	maxPatience   = time.Minute

	maxDialPause   = 20 * time.Millisecond // while a caller waits
	maxRedialPause = time.Second           // after a connection broke by itself
)

// A Dialer connects to the guest's end, and gives up when its context ends. If
// the connection has ReadAt and WriteAt, they reach the guest's physical memory.
type Dialer func(context.Context) (net.Conn, error)

// A Host is the host's end of the link. Unless it is suspended, it replaces a
// broken connection by itself.
type Host struct {
	*Conn
	Version int    // the guest's
	About   []byte // as the guest sent it

	stream nonce
	stopMu sync.Mutex
	stop   func() // ends the goroutine that keeps the connection
}

// Start begins a new stream, dialling until the guest answers or ctx ends.
func Start(ctx context.Context, dial Dialer) (*Host, error) {
	h := &Host{Conn: newConn(true), stream: newNonce(), stop: func() {}}
	if err := h.Continue(ctx, dial); err != nil {
		h.Fail(err)
		return nil, err
	}
	return h, nil
}

// Suspend drops the connection and makes no other.
func (h *Host) Suspend() {
	h.stopMu.Lock()
	defer h.stopMu.Unlock()
	h.stop()
}

// Close ends the stream and its connection.
func (h *Host) Close() error {
	err := h.Conn.Close()
	h.Suspend()
	return err
}

// Continue carries the stream on over a new connection. If ctx ends first, the
// stream is left suspended.
func (h *Host) Continue(ctx context.Context, dial Dialer) error {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	connected, ended := make(chan struct{}), make(chan struct{})
	var lastErr error

	h.stopMu.Lock()
	h.stop()
	h.stop = func() { cancel(); <-ended }
	h.stopMu.Unlock()
	go func() {
		defer close(ended)
		defer cancel()
		lastErr = h.keep(life, dial, connected)
	}()

	select {
	case <-connected:
		return nil
	case <-ended:
		if err := h.Err(); err != nil {
			return err
		}
		return fs.Errorf(syscall.ECANCELED, "the link to the guest was suspended while it was connecting")
	case <-ctx.Done():
		cancel()
		<-ended
		if lastErr != nil {
			return fmt.Errorf("the guest's init did not answer (%s): %w", lastErr.Error(), context.Cause(ctx))
		}
		return fmt.Errorf("the guest's init did not answer: %w", context.Cause(ctx))
	}
}

// keep makes one connection after another, and returns the last failure.
func (h *Host) keep(ctx context.Context, dial Dialer, connected chan struct{}) (lastErr error) {
	patience, pause, maxPause := firstPatience, time.Millisecond, maxDialPause
	announce := sync.OnceFunc(func() {
		maxPause = maxRedialPause
		close(connected)
	})
	for h.Err() == nil {
		conn, err := dial(ctx)
		if err == nil {
			err = h.use(ctx, conn, patience, announce)
		}
		if ctx.Err() != nil {
			break
		}
		lastErr = err
		if timeout := net.Error(nil); errors.As(err, &timeout) && timeout.Timeout() {
			patience = min(2*patience, maxPatience)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxPause)
		case <-ctx.Done():
			return lastErr
		}
	}
	return lastErr
}

// use carries the stream over conn until one of them, or ctx, ends.
func (h *Host) use(ctx context.Context, conn net.Conn, patience time.Duration, announce func()) error {
	hangUp := sync.OnceFunc(func() {
		_ = conn.Close()
		h.detach()
	})
	defer h.detach() // ctx may end, and so hangUp run, just before the attach
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	in, n := newInbox(), newNonce()
	sharedBufferAddress, err := h.greet(conn, in, n, patience)
	if err != nil {
		return err
	}
	w := h.attach(conn, n.tag(), findSharedBuffer(conn, sharedBufferAddress, n.tag()))
	announce()
	for ctx.Err() == nil {
		live, err := h.receive(w, in)
		if err != nil {
			h.Fail(err)
		}
		if !live {
			return err
		}
		if _, err := in.fill(conn); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (h *Host) greet(conn net.Conn, in *inbox, n nonce, patience time.Duration) (sharedBufferAddress uint64, err error) {
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return 0, err
	}
	greeting := hello{stream: h.stream, nonce: n, received: h.detach(), version: Version, anew: h.Version == 0}
	if _, err := conn.Write(greeting.encode()); err != nil {
		return 0, err
	}
	answer, err := in.awaitWelcome(conn, n)
	switch {
	case errors.Is(err, syscall.EPROTO):
	case err != nil:
		return 0, err
	case answer.version == 0 || answer.version > Version:
		err = fs.Errorf(syscall.EPROTONOSUPPORT,
			"the guest's init speaks link version %d and this harness only up to %d; upgrade harness", answer.version, Version)
	case !answer.accepted:
		err = fs.Errorf(syscall.ESTALE, "the guest is not at the point where its link broke off; check out a commit or restart the sandbox")
	default:
		err = h.rewind(answer.received)
	}
	if err != nil {
		h.Fail(err)
		return 0, err
	}
	if greeting.anew {
		h.Version, h.About = int(answer.version), answer.about
	}
	return answer.sharedBuffer, conn.SetDeadline(time.Time{})
}

func newNonce() (n nonce) {
	_, _ = rand.Read(n[:]) // it never fails
	return n
}
