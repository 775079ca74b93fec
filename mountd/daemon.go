// Package mountd is the daemon. It puts together the store, the back ends and
// the sandboxes of one home, and serves them as files and over HTTP.
package mountd

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/fs/fuse"
	"harness/mountd/internal/api"
	"harness/mountd/internal/sandbox"
	"harness/mountd/internal/tree"
	"harness/mountd/internal/vmfiles"
	"harness/mountd/internal/wire"
)

// Options say where and how a daemon serves.
type Options struct {
	Home Home
	// Dir is where the tree is mounted. Empty means /harness where that may be
	// used, else ~/harness.
	Dir      string
	NoMount  bool   // serve the tree over 9P alone
	Listen9P string // a unix socket's path, or HOST:PORT
	Log      *slog.Logger
}

type daemon struct {
	Options
	closers []func() error // in the order things were opened
}

// Serve runs a daemon until ctx ends or its tree is unmounted, and then pauses
// its sandboxes for the next one.
func Serve(ctx context.Context, options Options) error {
	d := &daemon{Options: options}
	err := d.serve(ctx)
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (d *daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

func (d *daemon) serve(ctx context.Context) error {
	lock, err := lockHome(d.Home.Dir)
	if err != nil {
		return err
	}
	d.onClose(lock.Close)
	if last := lock.lastMountPoint(); last != "" {
		_ = fuse.ClearStale(last) // a live mount there is somebody else's
	}
	if err := d.prepareMountPoint(); err != nil {
		return err
	}
	if err := lock.describe(d.Dir); err != nil {
		d.Log.Warn("noting this daemon in its home failed", "error", err)
	}
	host, err := d.openHost()
	if err != nil {
		return err
	}
	unmounted, err := d.openViews(host)
	if err == nil {
		d.Log.Info("serving", "dir", d.Dir, "home", d.Home.Dir)
		select {
		case <-ctx.Done():
		case <-unmounted:
		}
		d.Log.Info("pausing the sandboxes")
	}
	// The views go last, so whoever sees the tree gone can start the next daemon.
	return errors.Join(err, host.Close())
}

func (d *daemon) openHost() (*sandbox.Host, error) {
	cache, err := imageCache(os.Stderr)
	if err != nil {
		return nil, err
	}
	store, err := cas.Open(filepath.Join(d.Home.Dir, "store"))
	if err != nil {
		return nil, err
	}
	d.onClose(store.Close)
	files, err := vmfiles.Open(filepath.Join(d.Home.Dir, "vm"), store, d.Log)
	if err != nil {
		return nil, err
	}
	d.onClose(files.Close)
	return sandbox.Open(sandbox.Config{Version: Version(), Dir: d.Home.Dir, Store: store, Files: files, Log: d.Log,
		Backends: d.Home.backends(cache, d.Log), Images: images{cache}})
}

func (d *daemon) openViews(host *sandbox.Host) (unmounted <-chan struct{}, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	root := tree.New(host, []string{program, RunCommand, d.Home.Dir})
	if err := d.listenAPI(host); err != nil {
		return nil, err
	}
	if d.Listen9P != "" {
		if err := d.listen9P(root); err != nil {
			return nil, err
		}
	}
	if d.NoMount {
		return nil, nil
	}
	return d.mount(root)
}

// RunCommand is the hidden command that a sandbox's run file calls, with the
// home, the sandbox's ID, "--" and what to run.
const RunCommand = "run-file"

func (d *daemon) mount(root fs.Dir) (unmounted <-chan struct{}, err error) {
	server, err := fuse.Mount(d.Dir, root, fuse.Options{Name: "harness", AllowOther: d.Home.Config.AllowOther, Log: d.Log})
	if err != nil {
		return nil, err
	}
	d.onClose(server.Unmount)
	return server.Done(), nil
}

func (d *daemon) listenAPI(host *sandbox.Host) error {
	listener, err := d.listenUnix(wire.SocketPath(d.Home.Dir))
	if err != nil {
		return err
	}
	// Closing a server leaves its WebSockets open; ending their context does not.
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: api.New(host), ReadHeaderTimeout: 30 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener) }()
	d.onClose(func() error {
		cancel()
		return server.Close()
	})
	return nil
}
