package ninep

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// callLimit is how long one operation may take, whatever its context allows.
const callLimit = time.Minute

// A Client is a connection to Serve. Its files are reached through Root.
type Client struct {
	transport *transport
	msize     int
	rootIno   uint64
	fids      fidPool
	cache     cache
	behind    writeBehind
	edits     editCounts
	// A removal or a rename holds it alone. Between another operation's walk
	// and its next call, it would have the server refuse that call as invalid.
	pathLock *semaphore.Weighted
}

const (
	sharedHold    = 1
	exclusiveHold = math.MaxInt32
)

// NewClient attaches to the server at conn. The client owns conn from then on,
// even if this fails; ctx bounds only the attach.
func NewClient(ctx context.Context, conn io.ReadWriteCloser) (*Client, error) {
	c := &Client{transport: newTransport(conn), pathLock: semaphore.NewWeighted(exclusiveHold)}
	c.fids.transport, c.cache.life = c.transport, cacheLife
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := c.attach(ctx); err != nil {
		_ = c.Close()
		return nil, fs.Errorf(fs.Errno(err), "cannot attach to the guest's files: %w", err)
	}
	return c, nil
}

// Close ends the connection, and with it all calls. It waits for nothing.
func (c *Client) Close() error {
	c.transport.lose(io.ErrClosedPipe)
	c.cache.dropAll()
	return nil
}

// Invalidate makes what the guest has changed so far visible to later calls.
func (c *Client) Invalidate() { c.cache.dropAll() }

func limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, callLimit, silence{})
}

// silence is the error of an operation that reached callLimit.
type silence struct{}

func (silence) Error() string {
	return "the guest did not answer within a minute; it may be overloaded or hung"
}
func (silence) Unwrap() error { return syscall.ETIMEDOUT }

func (c *Client) attach(ctx context.Context) error {
	version := wire.New(wire.Tversion).U32(wire.MaxSize).Text(wire.ExtendedVersion).Seal(wire.NoTag)
	reply, _, err := c.transport.exchange(ctx, version, func() {})
	if err != nil {
		return err
	}
	body, err := unwrap(version, reply)
	if err != nil {
		return err
	}
	c.msize = int(body.U32())
	if body.Text() != wire.ExtendedVersion || c.msize < wire.MinSize || c.msize > wire.MaxSize {
		return fs.Errorf(syscall.EPROTO, "the server does not speak %s with a usable message size", wire.ExtendedVersion)
	}
	body, err = c.transport.call(ctx, wire.New(wire.Tattach).U32(rootFid).U32(wire.NoID).Text("").Text("").U32(0))
	if err != nil {
		return err
	}
	c.rootIno = body.QID()
	return body.Err()
}

// call sends a request that names the given fids.
func (c *Client) call(ctx context.Context, request wire.Message, fids ...*fid) (*wire.Decoder, error) {
	if len(request) > c.msize {
		return nil, syscall.ENAMETOOLONG
	}
	return c.transport.call(ctx, request, fids...)
}

// A spot is a fid that was just walked to, with what was found there.
type spot struct {
	*fid
	attr  fs.Attr
	asked ticket
}

// request starts a request about the fid.
func (f *fid) request(t wire.Type) wire.Message { return wire.New(t).U32(f.id) }

// walk reaches path in one round trip and refreshes what is cached about it. The
// caller puts the fid back.
func (c *Client) walk(ctx context.Context, path string) (spot, error) {
	f, err := c.fids.get()
	if err != nil {
		return spot{}, err
	}
	found := spot{fid: f, asked: c.cache.ticket()}
	if found.attr, err = c.bind(ctx, f, path); err != nil {
		c.fids.put(f)
		if errors.Is(err, syscall.ENOENT) {
			c.cache.put(question{path: path}, answer{missing: true, asked: found.asked})
		}
		return spot{}, err
	}
	c.cache.put(question{path: path}, answer{attr: found.attr, asked: found.asked})
	return found, nil
}

func (c *Client) bind(ctx context.Context, f *fid, path string) (fs.Attr, error) {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if len(names) > math.MaxUint16 {
		return fs.Attr{}, syscall.ENAMETOOLONG
	}
	request := wire.New(wire.Twalkgetattr).U32(rootFid).U32(f.id).U16(uint16(len(names)))
	for _, name := range names {
		request = request.Text(name)
	}
	body, err := c.call(ctx, request, f)
	if errors.Is(err, syscall.EINVAL) { // the server's word for a walk through a file
		err = syscall.ENOTDIR
	}
	if err != nil {
		return fs.Attr{}, err
	}
	attr := body.WalkedAttr(len(names))
	if path == "" {
		if attr.Type() != syscall.S_IFDIR {
			return fs.Attr{}, fs.Errorf(syscall.EPROTO, "the guest claims that its root is not a folder")
		}
		attr.Ino, attr.Jail = c.rootIno, true
	}
	return attr, body.Err()
}

// visit walks to path and calls use there.
func (c *Client) visit(ctx context.Context, path string, hold int64, use func(spot) error) error {
	if c.pathLock.Acquire(ctx, hold) != nil {
		return context.Cause(ctx)
	}
	defer c.pathLock.Release(hold)
	found, err := c.walk(ctx, path)
	if err != nil {
		return err
	}
	defer c.fids.put(found.fid)
	return use(found)
}

// visitFolder is visit for a path that must be a folder.
func (c *Client) visitFolder(ctx context.Context, path string, hold int64, use func(spot) error) error {
	return c.visit(ctx, path, hold, func(dir spot) error {
		if dir.attr.Type() != syscall.S_IFDIR {
			return syscall.ENOTDIR
		}
		return use(dir)
	})
}

// tell sends a request whose reply says nothing more than that it worked.
func (c *Client) tell(ctx context.Context, request wire.Message, fids ...*fid) error {
	_, err := c.call(ctx, request, fids...)
	return err
}
