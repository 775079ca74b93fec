package firecracker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"harness/vmm"
	"harness/vmm/internal/launch"
)

// A replay answers as the real VMM did, provided it is asked the same things in
// the same order. It stands in for the two files that a snapshot writes.
type replay struct {
	t    *testing.T
	spec vmm.Spec
	// before, if set, runs between a request and its reply.
	before func(exchange)

	mu   sync.Mutex
	left []exchange
}

func newReplay(t *testing.T, name string) (*replay, stage) {
	r := &replay{t: t}
	recording, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	check(t, err)
	check(t, json.Unmarshal(recording, &r.left))
	return r, stage{
		backend: &backend{launch: func(launch.Spec) (process, error) { return r, nil }},
		newSpec: func() vmm.Spec {
			r.spec = vmm.Spec{Dir: t.TempDir(), CPUs: 1, MemorySize: smallMemory, Sink: &listSink{}}
			return r.spec
		},
		carry: func(vmm.Spec, vmm.Spec, vmm.Capture) {},
	}
}

func (r *replay) Pid() int              { return 0 }
func (r *replay) Kill()                 {}
func (r *replay) Done() <-chan struct{} { return nil }
func (r *replay) Err() error            { return nil }
func (r *replay) Output() string        { return "" }

func (r *replay) Usage() (vmm.Usage, error) { return vmm.Usage{}, nil }

func (r *replay) DialUnix(_ context.Context, name string) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.left) == 0 || r.left[0].Socket != name {
		return nil, errors.New("the recording has no connection to " + name + " here")
	}
	next := r.left[0]
	r.left = r.left[1:]
	return &replayConn{replay: r, exchange: next, sink: r.spec.Sink.(*listSink), dir: r.spec.Dir}, nil
}

type replayConn struct {
	net.Conn
	exchange
	replay *replay
	sink   *listSink
	dir    string
	reply  io.Reader
	closed atomic.Bool
}

func (c *replayConn) Write(p []byte) (int, error) {
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	if string(p) != c.Sent {
		c.replay.t.Errorf("sent\n%s\nwhere the recording has\n%s", p, c.Sent)
		return 0, syscall.EPROTO
	}
	if c.replay.before != nil {
		c.replay.before(c.exchange)
	}
	c.reply = strings.NewReader(c.Received)
	if strings.Contains(c.Sent, "/snapshot/create") && strings.HasPrefix(c.Received, "HTTP/1.1 204") {
		c.sink.dump(strings.Contains(c.Sent, "Full"))
		return len(p), os.WriteFile(filepath.Join(c.dir, stateFile), []byte("devices"), 0o600)
	}
	return len(p), nil
}

func (c *replayConn) Read(p []byte) (int, error) { return c.reply.Read(p) }
func (c *replayConn) Close() error               { c.closed.Store(true); return nil }

// A listSink gains a page with each diff.
type listSink struct {
	io.ReaderAt
	written []vmm.Extent
}

func (s *listSink) Path() string          { return "" }
func (s *listSink) Written() []vmm.Extent { return s.written }
func (s *listSink) Reset() error          { s.written = nil; return nil }

func (s *listSink) dump(full bool) {
	s.written = append(s.written, vmm.Extent{Offset: int64(len(s.written)) * 2 * vmm.PageSize, Length: vmm.PageSize})
	if full {
		s.written = []vmm.Extent{{Length: smallMemory}}
	}
}

func TestRecordedExchanges(t *testing.T) {
	for name, play := range scenarios() {
		t.Run(name, func(t *testing.T) {
			r, s := newReplay(t, name)
			play(t, s)
			if len(r.left) > 0 {
				t.Fatalf("never sent %q", r.left[0].Sent)
			}
		})
	}
}

// running returns a machine whose recording goes on with two captures.
func running(t *testing.T) (*replay, vmm.Machine) {
	r, s := newReplay(t, "capture-and-restore")
	m := s.boot(t, s.newSpec())
	dial(t, m)
	return r, m
}

func TestAnAbandonedCaptureStillSnapshotsBeforeResuming(t *testing.T) {
	r, m := running(t)
	ctx, cancel := context.WithCancel(t.Context())
	gaveUp := make(chan struct{})
	r.before = func(exchange) {
		cancel()
		<-gaveUp
	}
	if _, err := m.Capture(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	close(gaveUp)
	check(t, m.Resume(t.Context()))
	dial(t, m)

	check(t, m.Stored())
	if got := capture(t, m).Changed; len(got) != 2 {
		t.Fatalf("changed %v, want the abandoned capture's page too", got)
	}
}

func TestAMachineThatNeverPausedIsNotResumed(t *testing.T) {
	r, m := running(t)
	before := len(r.left)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Capture(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	check(t, m.Resume(t.Context()))
	if len(r.left) != before {
		t.Fatal("a request was sent")
	}
}
