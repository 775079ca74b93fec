package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// A narrowLink holds at most room bytes until they are taken out.
type narrowLink struct {
	room int
	take func([]byte) error
	done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	held    []byte
	err     error
}

func newNarrowLink(room int) *narrowLink {
	l := &narrowLink{room: room, done: make(chan struct{})}
	l.changed.L = &l.mu
	return l
}

func (l *narrowLink) Deliver(take func([]byte) error) { l.take = take }
func (l *narrowLink) Done() <-chan struct{}           { return l.done }
func (l *narrowLink) Close() error                    { l.Fail(net.ErrClosed); return nil }

func (l *narrowLink) Fail(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = reason
		close(l.done)
		l.changed.Broadcast()
	}
}

func (l *narrowLink) Offer(head, body []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hold(slices.Concat(head, body))
}

func (l *narrowLink) Room() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.room - len(l.held)
}

func (l *narrowLink) hold(p []byte) int {
	n := min(len(p), l.room-len(l.held))
	if l.held = append(l.held, p[:n]...); n > 0 {
		l.changed.Broadcast()
	}
	return n
}

func (l *narrowLink) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.hold(p)
	for ; n < len(p) && l.err == nil; n += l.hold(p[n:]) {
		l.changed.Wait()
	}
	return n, l.err
}

// carry passes what l holds to the other end, until l ends.
func (l *narrowLink) carry(to *narrowLink) {
	for {
		l.mu.Lock()
		for len(l.held) == 0 && l.err == nil {
			l.changed.Wait()
		}
		batch, err := l.held, l.err
		l.held = nil
		l.changed.Broadcast()
		l.mu.Unlock()
		if err == nil {
			err = to.take(batch)
		}
		if err != nil {
			to.Fail(err)
			return
		}
	}
}

func pair(room int, options Options) (near, far *Session) {
	there, back := newNarrowLink(room), newNarrowLink(room)
	options.FirstID = 1
	near, far = New(there, options), New(back, Options{FirstID: 2, Backlog: options.Backlog})
	go there.carry(back)
	go back.carry(there)
	return near, far
}

func opened(t interface{ Fatal(...any) }, s *Session) *Stream {
	stream, err := s.Open()
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestStreamsEchoTheirOwnBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		room, seed := rapid.IntRange(500, 200<<10).Draw(t, "room"), rapid.Uint64().Draw(t, "seed")
		sizes := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 1000), rapid.IntRange(Window-9, 2*Window)), 1, 4).Draw(t, "sizes")
		// In a bubble, a stall is a failure.
		rapid.SyncTest(t, func(t *rapid.T) {
			near, far := pair(room, Options{Backlog: 4})
			defer near.Close()
			go func() {
				for stream, err := far.Accept(); err == nil; stream, err = far.Accept() {
					go func() { _, _ = io.Copy(stream, stream); _ = stream.Close() }()
				}
			}()
			var echoes sync.WaitGroup
			for i, size := range sizes {
				stream, sent := opened(t, near), make([]byte, size)
				_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(i)}).Read(sent)
				go func() { _, _ = stream.Write(sent); _ = stream.Close() }()
				echoes.Go(func() {
					if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, sent) {
						t.Errorf("%d bytes came back as %d others: %v", size, len(got), err)
					}
				})
			}
			echoes.Wait()
			if synctest.Wait(); near.Len()+far.Len() > 0 {
				t.Fatal("a stream that both ends closed is still held")
			}
		})
	})
}

func TestAnUnreadStreamHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(1000, Options{Backlog: 2})
		defer near.Close()
		unread := opened(t, near)
		_ = unread.SetWriteDeadline(time.Now().Add(time.Hour))
		if n, err := unread.Write(make([]byte, 2*Window)); n != Window || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("wrote %d: %v", n, err)
		}
		_, _ = opened(t, near).Write([]byte("x"))
		refused := opened(t, near)
		_, _ = refused.Write([]byte("x"))
		if _, err := refused.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("a stream beyond the backlog gave %v", err)
		}
		_, _ = far.Accept()
		second, _ := far.Accept()
		if n, err := second.Read(make([]byte, 2)); n != 1 {
			t.Fatalf("read %d: %v", n, err)
		}
	})
}

func TestAWideStreamTakesMoreAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(1000, Options{Backlog: 1})
		defer near.Close()
		stream := opened(t, near)
		_, _ = stream.Write([]byte("x"))
		other, _ := far.Accept()
		other.Widen()
		other.Widen()
		_ = stream.SetWriteDeadline(time.Now().Add(time.Hour))
		if n, err := stream.Write(make([]byte, 2*WideWindow)); n != WideWindow-1 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("wrote %d: %v", n, err)
		}
		if _, err := io.ReadFull(other, make([]byte, WideWindow)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAFollowerWidensOnlyAfterItsPeer(t *testing.T) {
	for _, c := range []struct {
		follows, peerWidens bool
		want                int
	}{{true, true, WideWindow}, {true, false, Window}, {false, true, Window}} {
		synctest.Test(t, func(t *testing.T) {
			near, far := pair(1000, Options{Backlog: 1, Follow: c.follows})
			defer near.Close()
			stream := opened(t, near)
			go func() { _, _ = stream.Write(make([]byte, Window)) }()
			other, _ := far.Accept()
			if c.peerWidens {
				other.Widen()
			}
			// Reading brings ordinary grants too.
			if _, err := io.ReadFull(other, make([]byte, Window)); err != nil {
				t.Fatal(err)
			}
			_ = other.SetWriteDeadline(time.Now().Add(time.Hour))
			if n, _ := other.Write(make([]byte, 2*WideWindow)); n != c.want {
				t.Fatalf("%+v: wrote %d", c, n)
			}
		})
	}
}

func TestAStreamThatThePeerKeepsIsReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(1000, Options{Backlog: 1, Linger: time.Minute})
		defer near.Close()
		stream := opened(t, near)
		_, _ = stream.Write([]byte("x"))
		_ = stream.Close()
		_, err := stream.Read(make([]byte, 1))
		if synctest.Wait(); !errors.Is(err, syscall.ECONNRESET) || near.Len()+far.Len() > 0 {
			t.Fatalf("got %v, with %d and %d streams left", err, near.Len(), far.Len())
		}
	})
}

func TestAStalledLinkHoldsWritersButNotClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fits = maxData / 2
		s := New(newNarrowLink(headerSize+fits), Options{FirstID: 1})
		defer s.Close()
		stream := opened(t, s)
		time.AfterFunc(time.Hour, stream.Interrupt)
		if n, err := stream.Write(make([]byte, Window)); n != fits+minData || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("wrote %d: %v", n, err)
		}
		_ = stream.Close()
	})
}

func frame(k kind, stream, size uint32) []byte {
	return slices.Clone(header{k, stream, size}.encode(new([headerSize]byte)))
}

func TestViolations(t *testing.T) {
	first := frame(open, 2, 0)
	for name, sent := range map[string][]byte{
		"unknown kind":        frame(9, 2, 0),
		"our number":          frame(open, 1, 0),
		"opened twice":        slices.Concat(first, first),
		"beyond the window":   slices.Concat(frame(open, 2, Window), make([]byte, Window), frame(data, 2, 1)),
		"data after the end":  slices.Concat(first, frame(end, 2, 0), frame(data, 2, 1)),
		"a grant for nothing": slices.Concat(first, frame(grant, 2, WideWindow-Window), frame(grant, 2, 1)),
		"endless requests":    slices.Concat(first, bytes.Repeat(frame(open, 4, 0), maxOverflow/4)),
	} {
		l := newNarrowLink(0)
		s := New(l, Options{FirstID: 1, Backlog: 1})
		if err := l.take(sent); err != nil {
			l.Fail(err)
		}
		if _ = s.Close(); !errors.Is(l.err, syscall.EPROTO) {
			t.Errorf("%s: got %v", name, l.err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(frame(open, 2, 2), []byte("hi"), frame(data, 4, 1), []byte("?"), frame(end, 2, 0), frame(reset, 2, 0)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		outcome := func(pieceSize int) (held []byte, refused bool) {
			s := New(newNarrowLink(1<<20), Options{FirstID: 1, Backlog: 4})
			for piece := range slices.Chunk(sent, pieceSize) {
				refused = refused || s.take(piece) != nil
			}
			_ = s.Close()
			for _, stream := range s.backlog {
				text, _ := io.ReadAll(stream)
				held = append(held, text...)
			}
			return held, refused
		}
		whole, refused := outcome(len(sent) + 1)
		if piecewise, alsoRefused := outcome(1); refused != alsoRefused || !bytes.Equal(whole, piecewise) {
			t.Fatal("the outcome depends on the size of reads")
		}
	})
}
