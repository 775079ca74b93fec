package mountd

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// listenUnix takes the place of a socket that nobody listens on.
func (d *daemon) listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != os.ModeSocket {
			return nil, fs.Errorf(syscall.EEXIST, "%s exists and is no socket; choose another path", path)
		}
		if conn, err := wire.DialUnix(context.Background(), path); err == nil {
			_ = conn.Close()
			return nil, fs.Errorf(syscall.EADDRINUSE, "something listens on %s already; choose another path", path)
		}
		_ = os.Remove(path)
	}
	listener, err := wire.ListenUnix(path)
	if err == nil {
		d.onClose(func() error { return os.Remove(path) })
	}
	return listener, err
}

// parseAddress tells a socket's path from [HOST]:PORT. Without a host it means
// loopback, so that listening on a network is never an accident.
func parseAddress(address string) (network, where string) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return "unix", strings.TrimPrefix(path, "//")
	}
	address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp:"), "//")
	if _, err := strconv.Atoi(address); err == nil {
		address = ":" + address
	}
	switch {
	case strings.Contains(address, "/") || !strings.Contains(address, ":"):
		return "unix", address
	case strings.HasPrefix(address, ":"):
		return "tcp", "127.0.0.1" + address
	}
	return "tcp", address
}

func (d *daemon) listen9P(root fs.Dir) (err error) {
	var homeToken string
	var listener net.Listener
	if network, where := parseAddress(d.Listen9P); network == "unix" {
		listener, err = d.listenUnix(where)
	} else if homeToken, err = d.ninePToken(); err == nil {
		listener, err = net.Listen(network, where)
	}
	if err != nil {
		return fmt.Errorf("--listen-9p: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.onClose(func() error {
		cancel()
		return listener.Close()
	})
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, or closing
				continue
			}
			go d.serve9P(ctx, conn, root, homeToken)
		}
	}()
	return nil
}

// serve9P admits those who give, as their user or attach name, the home's 9P
// token or an unlimited API token. Without homeToken it admits anyone.
func (d *daemon) serve9P(ctx context.Context, conn net.Conn, root fs.Dir, homeToken string) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	admits := func(name string) bool {
		secret := strings.TrimPrefix(name, "/")
		if t := d.tokens.Find(secret); t != nil && t.Unlimited() {
			stop := context.AfterFunc(t.Life(), hangUp)
			context.AfterFunc(ctx, func() { stop() })
			return true
		}
		return subtle.ConstantTimeCompare([]byte(secret), []byte(homeToken)) == 1
	}
	options := ninep.ServeOptions{Log: d.Log}
	if homeToken != "" {
		options.Authorize = func(uname, aname string) bool { return admits(uname) || admits(aname) }
	}
	_ = ninep.Serve(conn, root, options)
}

func (d *daemon) ninePToken() (string, error) {
	path := filepath.Join(d.Home.Dir, "9p-token")
	text, err := os.ReadFile(path)
	secret := strings.TrimSpace(string(text))
	if errors.Is(err, os.ErrNotExist) || err == nil && secret == "" {
		secret = token.NewSecret()
		err = os.WriteFile(path, []byte(secret+"\n"), 0o600)
	}
	d.Log.Info("9P clients give an unlimited API token, or the one in this file, as their aname", "file", path)
	return secret, err
}
