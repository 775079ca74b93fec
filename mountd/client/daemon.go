package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/wire"
)

const (
	pollInterval = 10 * time.Millisecond
	logLimit     = 8 << 20
)

// StartDaemon returns when a local daemon is ready. If none runs, it starts argv as
// one, detached, with its output in the home's daemon.log.
func (c *Client) StartDaemon(ctx context.Context, argv []string) error {
	if c.home == "" || c.ready(ctx) {
		return nil
	}
	if err := os.MkdirAll(c.home, 0o700); err != nil {
		return fmt.Errorf("%w; set HARNESS_HOME to a folder of your own", err)
	}
	starting := flock.New(filepath.Join(c.home, "start.lock"))
	if _, err := starting.TryLockContext(ctx, pollInterval); err != nil {
		return err
	}
	defer starting.Close()
	var died <-chan error
	var death error
	for !c.ready(ctx) {
		// Whoever holds the home is on its way in or out, and may have beaten ours to it.
		if died == nil && !c.homeInUse() {
			if death != nil {
				return death
			}
			var err error
			if died, err = c.spawn(argv); err != nil {
				return err
			}
		}
		select {
		case death = <-died:
			died = nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (c *Client) ready(ctx context.Context) bool {
	_, err := ask[wire.Health](ctx, c, http.MethodGet, "/health", nil)
	return err == nil
}

func (c *Client) homeInUse() bool {
	lock := flock.New(filepath.Join(c.home, "lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

func (c *Client) logPath() string { return filepath.Join(c.home, "daemon.log") }

// spawn returns a channel that says why the daemon ended.
func (c *Client) spawn(argv []string) (<-chan error, error) {
	if info, err := os.Stat(c.logPath()); err == nil && info.Size() > logLimit {
		_ = os.Rename(c.logPath(), c.logPath()+".old")
	}
	log, err := os.OpenFile(c.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	start, _ := log.Seek(0, io.SeekEnd)
	// A pipe or a lock that this process inherited must not live as long as the daemon.
	_ = unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC)
	daemon := exec.Command(argv[0], argv[1:]...)
	daemon.Dir, daemon.Env, daemon.Stdout, daemon.Stderr = "/", c.daemonEnv(), log, log
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := daemon.Start(); err != nil {
		return nil, fmt.Errorf("starting a daemon: %w", err)
	}
	died := make(chan error, 1)
	go func() {
		_ = daemon.Wait()
		const most = 2000
		said, _ := os.ReadFile(c.logPath())
		said = said[min(len(said), max(int(start), len(said)-most)):]
		died <- fs.Errorf(syscall.ECONNREFUSED, "the daemon ended as it started (%s); %s says:\n%s",
			daemon.ProcessState, c.logPath(), strings.TrimSpace(string(said)))
	}()
	return died, nil
}

// daemonEnv makes paths absolute, since the daemon leaves the current folder.
func (c *Client) daemonEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "HARNESS_TOKEN=") })
	if cache := os.Getenv("HARNESS_CACHE"); cache != "" {
		if absolute, err := filepath.Abs(cache); err == nil {
			env = append(env, "HARNESS_CACHE="+absolute)
		}
	}
	return append(env, "HARNESS_HOME="+c.home)
}

// Shutdown ends the daemon, and reports whether there was one. For a local one
// it waits until the home is free. Its error names the sandboxes that were not saved.
func (c *Client) Shutdown(ctx context.Context) (ran bool, unsaved error) {
	for {
		if !ran {
			err := c.tell(ctx, http.MethodPost, "/shutdown", nil)
			if _, absent := errors.AsType[noDaemonError](err); !absent {
				ran, unsaved = true, err
			}
		}
		if c.home == "" || !c.homeInUse() {
			return ran, unsaved
		}
		select {
		case <-ctx.Done():
			return true, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// FollowBuilds passes on, until ctx ends, what a daemon that writes daemon.log
// says of the kernel and images that it builds: the lines that are no log records.
func (c *Client) FollowBuilds(ctx context.Context) <-chan string {
	if c.home == "" {
		return nil
	}
	log, err := os.Open(c.logPath())
	if err != nil {
		return nil
	}
	_, _ = log.Seek(0, io.SeekEnd)
	steps := make(chan string)
	go func() {
		defer log.Close()
		reader := bufio.NewReader(log)
		for line := ""; ctx.Err() == nil; {
			more, err := reader.ReadString('\n')
			if line += more; err != nil {
				time.Sleep(10 * pollInterval)
				continue
			}
			if !strings.HasPrefix(line, "time=") {
				select {
				case steps <- strings.TrimSpace(line):
				case <-ctx.Done():
				}
			}
			line = ""
		}
	}()
	return steps
}
