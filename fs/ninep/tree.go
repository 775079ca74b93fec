package ninep

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// A Source returns the client to use now, and a function to call when that use
// is over. It is called for every operation except the closing of a handle
// whose writes have all arrived.
type Source func(ctx context.Context) (c *Client, release func(), err error)

// use runs one operation, which the time limit covers once there is a client.
func (s Source) use(ctx context.Context, operation func(context.Context, *Client) error) error {
	c, release, err := s(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := c.Settle(ctx); err != nil {
		return err
	}
	return operation(ctx, c)
}

// A Tree is a path in whatever its Source currently reaches, so it outlives any
// one Client. It implements every node interface of package fs, and a type that
// embeds it is accepted as the other node of a rename or a link.
type Tree struct {
	source *Source
	path   string // each name follows a slash; "" for the root
	sync   *func(context.Context) error
	owner  *Owner
	guard  *Guard
}

// Root returns the root folder of source, which is a Jail. All nodes are Live,
// and have the server's inode numbers.
func Root(source Source) Tree { return Tree{source: &source} }

// WithSync returns the tree with a way to make all of its writes durable. The
// protocol has none: a server may do nothing for the fsync of a folder.
func (t Tree) WithSync(sync func(context.Context) error) Tree {
	t.sync = &sync
	return t
}

// Sync implements fs.Syncer, for the whole tree. Without WithSync it does nothing.
func (t Tree) Sync(ctx context.Context) error {
	if t.sync == nil {
		return nil
	}
	return (*t.sync)(ctx)
}

// Path returns the names that lead to the node, each after a slash. The root's is empty.
func (t Tree) Path() string { return t.path }

func (t Tree) tree() Tree { return t }

func (t Tree) child(name string) (Tree, error) {
	switch {
	case len(name) > syscall.NAME_MAX:
		return Tree{}, syscall.ENAMETOOLONG
	case !fs.ValidName(name):
		return Tree{}, fs.Errorf(syscall.EINVAL, "%q cannot be the name of a file", name)
	}
	t.path += "/" + name
	return t, nil
}

// visit walks to the node and calls use there.
func (t Tree) visit(ctx context.Context, use func(context.Context, *Client, spot) error) error {
	return t.source.use(ctx, func(ctx context.Context, c *Client) error {
		return c.visit(ctx, t.path, sharedHold, func(found spot) error { return use(ctx, c, found) })
	})
}

// Stat implements fs.Node.
func (t Tree) Stat(ctx context.Context) (attr fs.Attr, err error) {
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		known, ok := c.cache.get(question{path: t.path})
		switch {
		case ok && known.missing:
			return syscall.ENOENT
		case ok:
			attr = known.attr
			return nil
		}
		return c.visit(ctx, t.path, sharedHold, func(found spot) error {
			attr = found.attr
			return nil
		})
	})
	return attr, err
}

// SetAttr implements fs.Changer.
func (t Tree) SetAttr(ctx context.Context, change fs.Change) error {
	if err := t.checkUse(ctx, true); err != nil {
		return err
	}
	return t.visit(ctx, func(ctx context.Context, c *Client, found spot) error {
		defer c.cache.drop(t.path)
		return c.tell(ctx, found.request(wire.Tsetattr).Change(change), found.fid)
	})
}

// Readlink implements fs.Link.
func (t Tree) Readlink(ctx context.Context) (target string, err error) {
	q := question{path: t.path, target: true}
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		if known, ok := c.cache.get(q); ok {
			target = known.target
			return nil
		}
		return c.visit(ctx, t.path, sharedHold, func(link spot) error {
			body, err := c.call(ctx, link.request(wire.Treadlink), link.fid)
			if err != nil {
				return err
			}
			text := body.Text()
			if text == "" || len(text) >= syscall.PathMax || strings.Contains(text, "\x00") {
				return fs.Errorf(syscall.EPROTO, "the guest gave the link %q an impossible target", t.path)
			}
			target = text
			c.cache.put(q, answer{target: target, asked: link.asked})
			return nil
		})
	})
	return target, err
}

// StatFS implements fs.Volume. A tree has one filesystem, so the root is asked.
func (t Tree) StatFS(ctx context.Context) (capacity fs.Capacity, err error) {
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		body, err := c.call(ctx, wire.New(wire.Tstatfs).U32(rootFid))
		if err != nil {
			return err
		}
		capacity = body.Capacity()
		return body.Err()
	})
	return capacity, err
}
