package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// serve puts a guest on the line, and returns the streams that it accepts.
func serve(l *line, connections bool) (accepted chan *Conn, stop func()) {
	accepted = make(chan *Conn, 64)
	guest := &Guest{About: []byte("about"), SharedBuffer: l.sharedBuffer, Accept: func(c *Conn) { accepted <- c }}
	var serving sync.WaitGroup
	if connections {
		l.onDial = func(conn io.ReadWriter) {
			serving.Wait()
			serving.Go(func() { _ = guest.Serve(conn) })
		}
	} else {
		serving.Go(func() { _ = guest.Serve(port{line: l}) })
	}
	return accepted, func() {
		l.change(func() { l.closed = true })
		guest.mu.Lock()
		if guest.conn != nil {
			_ = guest.conn.Close()
		}
		guest.mu.Unlock()
		serving.Wait()
	}
}

// receive returns the first size bytes that arrive, and discards the rest.
func receive(c *Conn, size int) ([]byte, error) {
	var got []byte
	whole := make(chan []byte, 1)
	c.Deliver(func(p []byte) error {
		if len(got) < size {
			if got = append(got, p...); len(got) >= size {
				whole <- got[:size]
			}
		}
		return nil
	})
	select {
	case first := <-whole:
		return first, nil
	case <-c.Done():
		return nil, c.Err()
	}
}

// traffic is random bytes among hellos, which must pass as data.
func traffic(random *rand.Rand, size int) []byte {
	var data []byte
	for len(data) < size {
		for range 1 << random.IntN(15) {
			data = append(data, byte(random.Uint32()))
		}
		data = append(data, hello{anew: true, version: Version}.encode()...)
	}
	return data[:size]
}

func writeInPieces(w io.Writer, data []byte, seed uint64) {
	for random := rand.New(rand.NewPCG(seed, 1)); len(data) > 0; {
		n := min(len(data), 1+random.IntN(1<<random.IntN(17)))
		if _, err := w.Write(data[:n]); err != nil {
			return
		}
		data = data[n:]
	}
}

// Whatever is cut, each stream delivers exactly its own bytes, in order.
func TestCutsAnywhere(t *testing.T) {
	offset := rapid.OneOf(rapid.IntRange(0, 2*helloSize), rapid.IntRange(0, 3*maxFrame))
	cuts := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) cut {
		return cut{offset.Draw(t, "down"), offset.Draw(t, "up")}
	}), 0, 30)
	rapid.Check(t, func(t *rapid.T) {
		seed, cuts, connections := rapid.Uint64().Draw(t, "seed"), cuts.Draw(t, "cuts"), rapid.Bool().Draw(t, "connections")
		sizes := rapid.SliceOfN(rapid.IntRange(1, 400<<10), 1, 3).Draw(t, "streams")
		withSharedBuffer := rapid.Bool().Draw(t, "shared buffer")
		// In a bubble, pauses take no time and a stall is a failure.
		rapid.SyncTest(t, func(t *rapid.T) {
			l, random := newLine(seed, cuts), rand.New(rand.NewPCG(seed, 2))
			if withSharedBuffer {
				l.sharedBuffer = SharedBuffer{Bytes: make([]byte, SharedBufferSize), Address: sharedBufferAddress}
			}
			accepted, stop := serve(l, connections)
			defer stop()
			for _, size := range sizes {
				exchange(t, l, accepted, random, size)
			}
		})
	})
}

// exchange starts anew, checks size bytes each way, and leaves more in flight.
func exchange(t *rapid.T, l *line, accepted chan *Conn, random *rand.Rand, size int) {
	host, err := Start(context.Background(), l.dial)
	if err != nil || string(host.About) != "about" {
		t.Fatalf("starting anew: %v", err)
	}
	defer func() { _ = host.Close() }()
	guest := <-accepted
	var reading sync.WaitGroup
	for _, ends := range [][2]*Conn{{host.Conn, guest}, {guest, host.Conn}} {
		data := traffic(random, size+random.IntN(2*maxFrame))
		go writeInPieces(ends[0], data, random.Uint64())
		reading.Go(func() {
			if got, err := receive(ends[1], size); err != nil || !bytes.Equal(got, data[:size]) {
				t.Errorf("the bytes that arrived are not those sent: %v", err)
			}
		})
	}
	for range random.IntN(3) {
		if err := host.Continue(context.Background(), l.dial); err != nil {
			t.Fatalf("continuing: %v", err)
		}
	}
	reading.Wait()
}

func TestLargePayloadsGoThroughTheSharedBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(1, nil)
		l.sharedBuffer, l.reliable = SharedBuffer{Bytes: make([]byte, SharedBufferSize), Address: sharedBufferAddress}, true
		accepted, stop := serve(l, false)
		defer stop()
		host, err := Start(t.Context(), l.dial)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = host.Close() }()
		const size = 8 * SharedBufferSize
		guest := <-accepted
		for _, ends := range [][2]*Conn{{host.Conn, guest}, {guest, host.Conn}} {
			go func() { _, _ = ends[0].Write(make([]byte, size)) }()
			if _, err := receive(ends[1], size); err != nil {
				t.Fatal(err)
			}
		}
		if synctest.Wait(); l.carried > size/4 {
			t.Fatalf("the line carried %d bytes of twice %d", l.carried, size)
		}
	})
}

func TestRoomIsWhatAnOfferTakes(t *testing.T) {
	data := make([]byte, 2*window*maxPayload)
	rapid.Check(t, func(t *rapid.T) {
		c := newConn(false)
		for _, size := range rapid.SliceOf(rapid.IntRange(0, 5*maxPayload)).Draw(t, "sizes") {
			c.Offer(nil, data[:size])
		}
		if room, taken := c.Room(), c.Offer(nil, data); room != taken || c.Room() != 0 {
			t.Fatalf("room for %d took %d, and has %d left", room, taken, c.Room())
		}
	})
}

func TestSuspendedWriterWaitsAtTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(1, nil)
		accepted, stop := serve(l, false)
		defer stop()
		host, err := Start(t.Context(), l.dial)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = host.Close() }()
		host.Suspend()
		const size = 3 * window * maxPayload
		written := make(chan error, 1)
		go func() {
			_, err := host.Write(make([]byte, size))
			written <- err
		}()
		time.Sleep(30 * 24 * time.Hour)
		if len(written) > 0 || host.Err() != nil {
			t.Fatal("a suspended link took more than its window, or ended")
		}
		if err := host.Continue(t.Context(), l.dial); err != nil {
			t.Fatal(err)
		}
		if _, err := receive(<-accepted, size); errors.Join(err, <-written) != nil {
			t.Fatal(err)
		}
	})
}

func TestContinueWithAnotherGuestIsRefused(t *testing.T) {
	first, second := newLine(1, nil), newLine(2, nil)
	for _, l := range []*line{first, second} {
		_, stop := serve(l, false)
		defer stop()
	}
	host, err := Start(t.Context(), first.dial)
	if err != nil {
		t.Fatal(err)
	}
	if err := host.Continue(t.Context(), second.dial); !errors.Is(err, syscall.ESTALE) || host.Err() == nil {
		t.Fatalf("got %v", err)
	}
}

// Just after a resume, vsock may reset a connection and not tell the host.
func TestSilentConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(1, nil)
		_, stop := serve(l, true)
		defer stop()
		silent, _ := net.Pipe()
		dials := 0
		host, err := Start(t.Context(), func(ctx context.Context) (net.Conn, error) {
			switch dials++; dials {
			case 1:
				return nil, syscall.ECONNREFUSED
			case 2:
				return silent, nil
			}
			return l.dial(ctx)
		})
		if err != nil {
			t.Fatal(err)
		}
		_ = host.Close()
	})
}

func TestStartEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := Start(ctx, newLine(1, nil).dial); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestHostRefusesABadGuest(t *testing.T) {
	good := welcome{version: Version, accepted: true}
	empty := make([]byte, headerSize)
	for name, c := range map[string]struct {
		welcome welcome
		then    func(tag) []byte
		kind    syscall.Errno
	}{
		"newer":            {welcome{version: Version + 1, accepted: true}, nil, syscall.EPROTONOSUPPORT},
		"wordy":            {welcome{version: Version, accepted: true, about: make([]byte, maxAbout+1)}, nil, syscall.EPROTO},
		"ahead":            {welcome{version: Version, accepted: true, received: 1}, nil, syscall.EPROTO},
		"out of order":     {good, func(t tag) []byte { return stamp(empty, 1, 0, t) }, syscall.EPROTO},
		"false ack":        {good, func(t tag) []byte { return stamp(empty, 0, 1, t) }, syscall.EPROTO},
		"wrong tag":        {good, func(tag) []byte { return stamp(empty, 0, 0, tag{}) }, syscall.EPROTO},
		"no shared buffer": {good, func(t tag) []byte { return append(frame{size: 1, mark: placed}.appendHeader(nil), t[:]...) }, syscall.EPROTO},
		"long frame":       {good, func(t tag) []byte { return stamp(make([]byte, maxFrame), 0, 0, t) }, syscall.EPROTO},
	} {
		l := newLine(1, nil)
		go func() {
			var last tail
			guest, greeting := port{line: l}, make([]byte, helloSize)
			_, _ = io.ReadFull(guest, greeting)
			h, _ := last.push(greeting)
			_, _ = guest.Write(c.welcome.encode(h.nonce))
			if c.then != nil {
				_, _ = guest.Write(c.then(h.nonce.tag()))
			}
		}()
		host, err := Start(t.Context(), l.dial)
		if err == nil {
			_, err = receive(host.Conn, 1)
		}
		if !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
