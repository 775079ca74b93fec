package mountd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/wire"
)

const (
	lockPatience  = time.Second      // covers a daemon that is on its way out
	yieldPatience = 10 * time.Minute // covers one that has many sandboxes to pause
	yieldsNote    = ", started on demand"
	mountNote     = ", mounted at "
)

// A homeLock is held by a home's daemon, and says in words who that is.
type homeLock struct{ *os.File }

func (d *daemon) lockHome(ctx context.Context) (homeLock, error) {
	home := d.Home.Dir
	// The mode keeps other users from the store and from the VMMs' files.
	if err := errors.Join(os.MkdirAll(home, 0o700), os.Chmod(home, 0o700)); err != nil {
		return homeLock{}, fmt.Errorf("%w; set HARNESS_HOME to a folder of your own", err)
	}
	file, err := os.OpenFile(filepath.Join(home, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return homeLock{}, err
	}
	lock := homeLock{file}
	if err := d.awaitLock(ctx, lock); err != nil {
		_ = file.Close()
		return homeLock{}, err
	}
	return lock, nil
}

func (d *daemon) awaitLock(ctx context.Context, lock homeLock) error {
	asked := "" // the holder that has agreed to go
	for began := time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		}
		holder, patience := lock.holder(), lockPatience
		if process, _, _ := strings.Cut(holder, mountNote); !d.Yields && strings.HasSuffix(process, yieldsNote) {
			patience = yieldPatience
			if holder != asked && askToShutDown(ctx, d.Home.Dir) {
				d.Log.Info("taking over from the daemon that was started on demand")
				asked = holder
			}
		}
		if time.Since(began) > patience {
			return fs.Errorf(syscall.EBUSY, "another daemon (%s) is already using %s; stop it, or set HARNESS_HOME to another folder", holder, d.Home.Dir)
		}
	}
	return ctx.Err()
}

// askToShutDown reports false if the home's daemon is not listening yet, or any more.
func askToShutDown(ctx context.Context, home string) bool {
	client := http.Client{Timeout: yieldPatience, Transport: &http.Transport{DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return wire.DialUnix(ctx, wire.SocketPath(home))
		}}}
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://harness/shutdown", nil) // it is well formed
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return true
}

func (l homeLock) holder() string {
	text, _ := os.ReadFile(l.Name())
	return string(text)
}

func (l homeLock) describe(mountPoint string, yields bool) error {
	text := fmt.Sprint("pid ", os.Getpid())
	if yields {
		text += yieldsNote
	}
	if mountPoint != "" {
		text += mountNote + mountPoint
	}
	if _, err := l.WriteAt([]byte(text), 0); err != nil {
		return err
	}
	return l.Truncate(int64(len(text)))
}

// lastMountPoint returns where the previous holder was mounted, or "".
func (l homeLock) lastMountPoint() string {
	_, dir, _ := strings.Cut(l.holder(), mountNote)
	return dir
}
