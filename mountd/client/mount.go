package client

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"syscall"

	"github.com/coder/websocket"

	"harness/fs"
	"harness/fs/fuse"
	"harness/fs/ninep"
)

// MountCommit shows a commit's files at dir, read-only, until ctx ends or dir
// is unmounted.
func (c *Client) MountCommit(ctx context.Context, sandbox, ref, dir string) error {
	socket, err := c.dialSocket(ctx, sandboxPath(sandbox, "/9p?ref="+url.QueryEscape(ref)))
	if err != nil {
		return err
	}
	connected, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	files, err := ninep.NewClient(ctx, watchedConn{websocket.NetConn(connected, socket, websocket.MessageBinary), hangUp})
	if err != nil {
		return err
	}
	defer files.Close()
	if err := fuse.ClearStale(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := ninep.Root(func(context.Context) (*ninep.Client, func(), error) { return files, func() {}, nil })
	server, err := fuse.Mount(dir, root, fuse.Options{Name: "harness", ReadOnly: true, Log: slog.Default()})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-server.Done():
	case <-connected.Done():
		err = fs.Errorf(syscall.ECONNRESET, "the daemon went away, so %s was unmounted", dir)
	}
	return errors.Join(err, server.Unmount())
}

type watchedConn struct {
	net.Conn
	lost func()
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.lost()
	}
	return n, err
}
