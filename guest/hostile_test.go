package guest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"harness/guest"
	"harness/guest/internal/link"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// A puppet is an init that does only what the test makes it do.
type puppet struct {
	*mux.Session
	conn    *link.Conn
	control *mux.Stream
}

func withPuppet(t *testing.T, play func(*testing.T, *guest.Client, puppet), features ...string) {
	hostEnd, guestEnd := net.Pipe()
	accepted := make(chan *link.Conn, 1)
	end := &link.Guest{About: protocol.Encode(nil, &protocol.About{Features: features}), Accept: func(c *link.Conn) { accepted <- c }}
	go func() { _ = end.Serve(guestEnd) }()
	client, err := guest.Connect(t.Context(), func(context.Context) (net.Conn, error) { return hostEnd, nil })
	check(t, err)
	conn := <-accepted
	session := protocol.GuestMux(conn)
	defer func() { check(t, errors.Join(client.Close(), session.Close())) }()
	p := puppet{Session: session, conn: conn}
	p.control = p.accept(t)
	play(t, client, p)
}

func (p puppet) accept(t *testing.T) *mux.Stream {
	stream, err := p.Accept()
	check(t, err)
	next(t, stream)
	return stream
}

func next(t *testing.T, stream *mux.Stream) protocol.Kind {
	kind, _, err := (&protocol.Reader{From: stream}).Next(protocol.MaxStart)
	check(t, err)
	return kind
}

func say(t *testing.T, stream *mux.Stream, message []byte) {
	_, err := stream.Write(message)
	check(t, err)
}

func (p puppet) startJob(t *testing.T, c *guest.Client) (job *guest.Job, stream *mux.Stream) {
	started := make(chan error)
	go func() {
		var err error
		job, err = c.Start(t.Context(), guest.Command{ID: "job"})
		started <- err
	}()
	stream = p.accept(t)
	say(t, stream, protocol.Append(nil, protocol.Answer, &protocol.Reply{}))
	check(t, <-started)
	return job, stream
}

func TestCallsEndWithTheirContext(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, _ puppet) {
		big := guest.Command{ID: "big", Script: make([]byte, 8<<20)}
		for _, stage := range []func(){func() {}, c.Suspend} {
			stage()
			for i, call := range []func(context.Context) error{
				func(ctx context.Context) error { _, err := c.Start(ctx, big); return err },
				func(ctx context.Context) error { _, err := c.Start(ctx, guest.Command{ID: "x"}); return err },
				func(ctx context.Context) error { _, err := c.Attach(ctx, "x", 0, 0); return err },
				func(ctx context.Context) error { _, err := c.Wake(ctx, "x"); return err },
				func(ctx context.Context) error { _, err := c.Files(ctx); return err },
				func(ctx context.Context) error { return c.Signal(ctx, "x", syscall.SIGTERM) },
				c.Freeze, c.Thaw, c.Shutdown,
			} {
				// The repeats fill the link's window once it is suspended.
				for range 6 {
					if err := call(briefly(t, 5*time.Millisecond)); !errors.Is(err, context.DeadlineExceeded) {
						t.Fatalf("call %d gave %v", i, err)
					}
				}
			}
		}
		select {
		case <-c.Done():
			t.Fatal("silence ended the client")
		default:
		}
	})
}

func TestAnEndedJobsStreamIsClosedUnasked(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		for range 2 {
			job, stream := p.startJob(t, c)
			say(t, stream, protocol.Append(nil, protocol.Exited, &protocol.Exit{}))
			_, err := job.Copy(io.Discard, io.Discard)
			check(t, errors.Join(err, stream.SetReadDeadline(time.Now().Add(time.Minute))))
			_, err = stream.Read(make([]byte, 1))
			equal(t, errors.Is(err, io.EOF), true)
		}
	})
}

func TestCloseEndsWhatWaits(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		job, _ := p.startJob(t, c)
		ended := make(chan error)
		go func() { ended <- c.Freeze(t.Context()) }()
		go func() { _, err := job.Copy(io.Discard, io.Discard); ended <- err }()
		go func() { _, err := job.Write(make([]byte, 8<<20)); ended <- err }()
		equal(t, next(t, p.control), protocol.Freeze)
		p.accept(t)
		check(t, c.Close())
		for range 3 {
			failsWith(t, <-ended, syscall.ENOTCONN)
		}
	})
}

func TestViolationsEndTheClient(t *testing.T) {
	oversized := protocol.AppendHeader(nil, protocol.Stdout, 1<<31)
	onJob := func(message []byte) func(*testing.T, *guest.Client, puppet) {
		return func(t *testing.T, c *guest.Client, p puppet) {
			job, stream := p.startJob(t, c)
			say(t, stream, message)
			_, err := job.Copy(io.Discard, io.Discard)
			failsWith(t, err, syscall.EPROTO)
		}
	}
	for name, misbehave := range map[string]func(*testing.T, *guest.Client, puppet){
		"unknown frame":   func(_ *testing.T, _ *guest.Client, p puppet) { p.conn.Offer(make([]byte, 9), nil) },
		"control closed":  func(t *testing.T, _ *guest.Client, p puppet) { check(t, p.control.Close()) },
		"oversized reply": func(t *testing.T, _ *guest.Client, p puppet) { say(t, p.control, oversized) },
		"empty reply": func(t *testing.T, _ *guest.Client, p puppet) {
			say(t, p.control, protocol.Append(nil, protocol.Answer, nil))
		},
		"oversized output": onJob(oversized),
		"unknown message":  onJob(protocol.Append(nil, 99, nil)),
	} {
		t.Run(name, func(t *testing.T) {
			withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
				misbehave(t, c, p)
				<-c.Done()
				failsWith(t, c.Thaw(t.Context()), syscall.EPROTO)
			})
		})
	}
}

func (p puppet) open(t *testing.T, kind protocol.Kind, body protocol.Body) *mux.Stream {
	stream, err := p.Open()
	check(t, err)
	say(t, stream, protocol.Append(nil, kind, body))
	return stream
}

func refused(t *testing.T, stream *mux.Stream) {
	t.Helper()
	_, err := stream.Read(make([]byte, 1))
	equal(t, err, io.EOF)
	check(t, stream.Close())
}

func TestGuestsStreamsAreBounded(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		refused(t, p.open(t, protocol.OpenCall, nil))
		c.HandleCalls(func(net.Conn) {})
		refused(t, p.open(t, protocol.OpenControl, nil))
		// The host is done with these, and the guest does not let go.
		for range 32 {
			equal(t, next(t, p.open(t, protocol.OpenCall, nil)), protocol.InputEnd)
		}
		refused(t, p.open(t, protocol.OpenCall, nil))
	})
}

func TestGuestGetsOneStreamOfEachKind(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		check(t, c.Mount(t.Context(), "/data", openLocal(t, t.TempDir())))
		refused(t, p.open(t, protocol.OpenShare, &protocol.Share{Name: "/other"}))
		p.open(t, protocol.OpenShare, &protocol.Share{Name: "/data"})
		refused(t, p.open(t, protocol.OpenShare, &protocol.Share{Name: "/data"}))

		packets := p.open(t, protocol.OpenPackets, nil)
		refused(t, p.open(t, protocol.OpenPackets, nil))
		say(t, packets, []byte{0xff, 0xff})
		_, err := c.Packets().Read(make([]byte, guest.MTU))
		failsWith(t, err, syscall.EPROTO)
		<-c.Done()
	})
}

func TestOldInit(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		check(t, c.PutFile(t.Context(), "early", []byte("x")))
		woken := make(chan error)
		go func() { _, err := c.Wake(t.Context(), "old"); woken <- err }()
		equal(t, next(t, p.control), protocol.Wake)
		say(t, p.control, protocol.Append(nil, protocol.Answer, &protocol.Reply{Call: 1}))
		check(t, <-woken)
		_, err := c.Dial(t.Context(), 80)
		failsWith(t, err, syscall.ENOSYS)
		_, err = c.Start(t.Context(), guest.Command{ID: "other", Args: []string{"id"}, User: "app"})
		failsWith(t, err, syscall.ENOSYS)
		_, err = c.User(t.Context(), "app")
		failsWith(t, err, syscall.ENOSYS)
		failsWith(t, c.PutFile(t.Context(), "late", []byte("x")), syscall.ENOSYS)
		failsWith(t, c.Mount(t.Context(), "/data", openLocal(t, t.TempDir())), syscall.ENOSYS)
		check(t, c.Close())
		_, err = c.Packets().Read(make([]byte, guest.MTU))
		failsWith(t, err, syscall.ENOTCONN)
	})
}

func TestUnreadOutputIsBounded(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		_, stream := p.startJob(t, c)
		check(t, stream.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		n, _ := stream.Write(make([]byte, 8<<20))
		equal(t, n <= 1<<20, true)
	})
}

func TestHostTellsAFrozenGuestThatItIsThere(t *testing.T) {
	withPuppet(t, func(t *testing.T, _ *guest.Client, p puppet) {
		say(t, p.control, protocol.Append(nil, protocol.Answer, &protocol.Reply{}))
		equal(t, next(t, p.control), protocol.Present)
	})
}
