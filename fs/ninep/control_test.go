package ninep

import (
	"context"
	"maps"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// A folder is a fixed set of nodes.
type folder map[string]fs.Node

func (folder) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o755, Nlink: 2}, nil
}

func (f folder) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	if f[name] == nil {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := f[name].Stat(ctx)
	return f[name], attr, err
}

func (f folder) List(ctx context.Context) (entries []fs.Entry, err error) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_, attr, _ := f.Lookup(ctx, name)
		entries = append(entries, fs.Entry{Name: name, Type: attr.Type()})
	}
	return entries, nil
}

// A control is a Control file that reports each call, and blocks in one kind.
type control struct {
	content  string
	blocksIn string
	events   chan string
}

func newControl(content, blocksIn string) *control {
	return &control{content, blocksIn, make(chan string, 100)}
}

func (c *control) act(ctx context.Context, call string) error {
	c.events <- call
	if call != c.blocksIn {
		return nil
	}
	<-ctx.Done()
	c.events <- "given up"
	return ctx.Err()
}

func (c *control) expect(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		if got := await(t, want, c.events); got != want {
			t.Fatalf("the file saw %q, want %q", got, want)
		}
	}
}

func (*control) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFREG | 0o644, Nlink: 1, Caching: fs.Control}, nil
}

func (c *control) Open(ctx context.Context, _ int) (fs.Handle, error) { return c, c.act(ctx, "open") }
func (c *control) Finish(ctx context.Context) error                   { return c.act(ctx, "finish") }
func (c *control) Close() error                                       { return c.act(context.Background(), "close") }

// Read gives a few bytes at a time, as a Control file may.
func (c *control) Read(ctx context.Context, p []byte, off int64) (int, error) {
	rest := c.content[min(int(off), len(c.content)):]
	return copy(p, rest[:min(len(rest), 4)]), c.act(ctx, "read")
}

func (c *control) Write(ctx context.Context, p []byte, _ int64) (int, error) {
	return len(p), c.act(ctx, "write")
}

// A peer is a client that sends exactly the messages that a test builds.
type peer struct {
	t       *testing.T
	conn    net.Conn
	replies chan wire.Message
	lastFid uint32
}

func newPeer(t *testing.T, conn net.Conn) *peer {
	p := &peer{t: t, conn: conn, replies: make(chan wire.Message, 100)}
	go func() {
		defer close(p.replies)
		for {
			reply, err := wire.Read(conn, wire.MaxSize, nil)
			if err != nil {
				return
			}
			p.replies <- reply
		}
	}()
	p.must(wire.New(wire.Tversion).U32(8192).Text(wire.Version))
	return p
}

func attachAs(uname, aname string) wire.Message {
	return wire.New(wire.Tattach).U32(rootFid).U32(wire.NoID).Text(uname).Text(aname).U32(0)
}

func attached(t *testing.T, root fs.Dir) *peer {
	conn, _ := serve(t, root, ServeOptions{})
	p := newPeer(t, conn)
	p.must(attachAs("", ""))
	return p
}

func (p *peer) send(tag uint16, m wire.Message) {
	p.t.Helper()
	check(p.t, p.conn.SetWriteDeadline(time.Now().Add(patience)))
	_, err := p.conn.Write(m.Seal(tag))
	check(p.t, err)
}

func (p *peer) receive(tag uint16) wire.Message {
	p.t.Helper()
	reply := await(p.t, "a reply", p.replies)
	if reply == nil || reply.Tag() != tag {
		p.t.Fatalf("got %v, want a reply with tag %d", reply, tag)
	}
	return reply
}

func (p *peer) call(m wire.Message) (*wire.Decoder, error) {
	p.t.Helper()
	p.send(0, m)
	return unwrap(m, p.receive(0))
}

func (p *peer) must(m wire.Message) *wire.Decoder {
	p.t.Helper()
	body, err := p.call(m)
	check(p.t, err)
	return body
}

func (p *peer) walk(names ...string) *fid {
	p.t.Helper()
	p.lastFid++
	m := wire.New(wire.Twalk).U32(rootFid).U32(p.lastFid).U16(uint16(len(names)))
	for _, name := range names {
		m = m.Text(name)
	}
	p.must(m)
	return &fid{id: p.lastFid}
}

func (p *peer) stat(f *fid) fs.Attr {
	p.t.Helper()
	return p.must(f.request(wire.Tgetattr).U64(wire.BasicAttrs)).Attr()
}

// A step is a request and the call that it makes on a control.
type step struct {
	call    string
	request wire.Message
}

func lifeOf(f *fid) []step {
	return []step{
		{"open", f.request(wire.Tlopen).U32(syscall.O_RDWR)},
		{"read", f.request(wire.Tread).U64(0).U32(100)},
		{"write", f.request(wire.Twrite).U64(0).Data([]byte("command\n"))},
		{"finish", f.request(wire.Tclunk)},
	}
}

const blockedTag = 9

// block takes the file at ctl through its life, up to the call in which it blocks.
func (p *peer) block(ctl *control) *fid {
	f := p.walk("ctl")
	for _, step := range lifeOf(f) {
		if step.call == ctl.blocksIn {
			p.send(blockedTag, step.request)
			ctl.expect(p.t, step.call)
			break
		}
		p.must(step.request)
		ctl.expect(p.t, step.call)
	}
	return f
}

func TestABlockedCallHoldsUpNothingAndEndsWithAFlush(t *testing.T) {
	for call, answered := range map[string]bool{"open": false, "read": false, "write": true, "finish": true} {
		t.Run(call, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, "a", "")
			ctl := newControl("", call)
			root := folder{"ctl": ctl, "fs": openLocal(t, dir)}
			p := attached(t, root)
			p.block(ctl)

			for _, other := range []*peer{p, attached(t, root)} {
				files, same, size := other.walk("fs"), other.walk("ctl"), int64(0)
				other.must(files.request(wire.Trenameat).Text("a").U32(files.id).Text("b"))
				other.must(files.request(wire.Trenameat).Text("b").U32(files.id).Text("a"))
				other.must(same.request(wire.Tsetattr).Change(fs.Change{Size: &size}))
				other.must(same.request(wire.Tclunk))
			}

			p.send(1, wire.New(wire.Tflush).U16(blockedTag))
			ctl.expect(t, "given up")
			if answered {
				wantKind(t, "the flushed call", p.receive(blockedTag).Body().Errno(), syscall.ECANCELED)
			}
			p.receive(1)
		})
	}
}

func TestABlockedCallEndsWithItsConnection(t *testing.T) {
	for _, call := range []string{"read", "write", "finish"} {
		ctl := newControl("", call)
		p := attached(t, folder{"ctl": ctl})
		p.block(ctl)
		check(t, p.conn.Close())
		ctl.expect(t, "given up", "close")
	}
}

func TestWhenAHandleIsFinished(t *testing.T) {
	for name, c := range map[string]struct{ sent, seen []string }{
		"written and clunked": {[]string{"open", "write", "finish"}, []string{"open", "write", "finish", "close"}},
		"only read":           {[]string{"open", "read", "finish"}, []string{"open", "read", "close"}},
		"dropped":             {[]string{"open", "write"}, []string{"open", "write", "close"}},
	} {
		t.Run(name, func(t *testing.T) {
			ctl := newControl("", "")
			p := attached(t, folder{"ctl": ctl})
			for _, step := range lifeOf(p.walk("ctl")) {
				if slices.Contains(c.sent, step.call) {
					p.must(step.request)
				}
			}
			check(t, p.conn.Close())
			ctl.expect(t, c.seen...)
		})
	}
}

func TestAFlushedWriteIsNotFinished(t *testing.T) {
	ctl := newControl("", "write")
	p := attached(t, folder{"ctl": ctl})
	f := p.block(ctl)
	p.send(1, wire.New(wire.Tflush).U16(blockedTag))
	p.receive(blockedTag)
	p.receive(1)
	p.must(f.request(wire.Tclunk))
	ctl.expect(t, "given up", "close")
}

func TestCancelReachesTheServer(t *testing.T) {
	ctl := newControl("", "read")
	tree := Root(fixed(clientOf(t, folder{"wait": ctl})))
	opened := mustOpen(t, tree.at("wait"), syscall.O_RDONLY)
	ctl.expect(t, "open")
	for range 2 * maxCalls { // so every tag must come back
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { _, err := opened.Read(ctx, make([]byte, 1), 0); result <- err }()
		ctl.expect(t, "read")
		cancel()
		wantKind(t, "the read", fs.Errno(await(t, "the read", result)), syscall.ECANCELED)
		ctl.expect(t, "given up")
	}
	check(t, opened.Close())
	ctl.expect(t, "close")
}
