package mountd

import (
	"context"
	"crypto/rand"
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
	"harness/mountd/internal/wire"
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
	options := ninep.ServeOptions{Log: d.Log}
	var listener net.Listener
	if network, where := parseAddress(d.Listen9P); network == "unix" {
		listener, err = d.listenUnix(where)
	} else if options.Authorize, err = d.ninePGate(); err == nil {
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
			go func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				_ = ninep.Serve(conn, root, options)
			}()
		}
	}()
	return nil
}

// ninePGate admits those who give the home's 9P token as their user or attach name.
func (d *daemon) ninePGate() (func(uname, aname string) bool, error) {
	path := filepath.Join(d.Home.Dir, "9p-token")
	text, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text))
	if errors.Is(err, os.ErrNotExist) || err == nil && token == "" {
		token = "harness_" + (rand.Text() + rand.Text())[:32]
		err = os.WriteFile(path, []byte(token+"\n"), 0o600)
	}
	d.Log.Info("9P clients give the token in this file as their aname", "file", path)
	matches := func(name string) bool {
		return subtle.ConstantTimeCompare([]byte(strings.TrimPrefix(name, "/")), []byte(token)) == 1
	}
	return func(uname, aname string) bool { return matches(uname) || matches(aname) }, err
}
