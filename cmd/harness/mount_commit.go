package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"syscall"

	"harness/fs"
	"harness/fs/fuse"
	"harness/fs/ninep"
	"harness/mountd/client"
)

// mountCommit shows a commit's files at dir, read-only, until ctx ends or dir
// is unmounted.
func mountCommit(ctx context.Context, daemon *client.Client, sandbox, ref, dir string) error {
	// Once it is made, the connection lasts until the unmount is done.
	connected, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	dialed := context.AfterFunc(ctx, hangUp)
	conn, err := daemon.CommitFiles(connected, sandbox, ref)
	dialed()
	if err != nil {
		return err
	}
	files, err := ninep.NewClient(ctx, watchedConn{conn, hangUp})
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
