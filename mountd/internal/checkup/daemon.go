package checkup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/BurntSushi/toml"

	"harness/fs/fuse"
)

// endLimit is how long the daemon gets to end its sandboxes, before it is killed.
const endLimit = 30 * time.Second

// A daemon is a child process, since no process may use a mount that it serves.
type daemon struct {
	home, mount string
	place       string // where the mount is, in words
	end         context.CancelFunc
	ended       chan struct{} // nil until it has started
}

// startDaemon returns once the tree is mounted.
func startDaemon(ctx context.Context, options Options) (*daemon, error) {
	if err := os.MkdirAll(options.Home, 0o700); err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp(options.Home, "doctor-")
	if err != nil {
		return nil, err
	}
	d := &daemon{home: home}
	d.mount, d.place, err = makeMountPoint(options)
	if err == nil {
		err = d.start(ctx, options)
	}
	if err == nil {
		err = d.awaitMount(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// makeMountPoint keeps close to the user's own, because AppArmor lets fusermount3
// mount under some folders only. That point itself may be needed at any moment.
func makeMountPoint(options Options) (dir, place string, err error) {
	const pattern = "harness-doctor-"
	if dir, err := os.MkdirTemp(filepath.Dir(options.MountPoint), pattern); err == nil {
		return dir, "beside the daemon's mount point", nil
	}
	// In a mounted tree, a new folder would be a new sandbox.
	if mountOf(options.MountPoint) == mountOf(filepath.Dir(options.MountPoint)) {
		if dir, err := os.MkdirTemp(options.MountPoint, pattern); err == nil {
			return dir, "inside the daemon's mount point", nil
		}
	}
	dir, err = os.MkdirTemp(options.Home, pattern)
	return dir, "in the home; no folder could be made at the daemon's mount point", err
}

func (d *daemon) start(ctx context.Context, options Options) error {
	settings := map[string]any{"allow_other": options.AllowOther}
	for key, program := range options.Chooser.Programs(ctx) {
		settings[key] = program
	}
	config, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(d.home, "config.toml"), config, 0o600); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(d.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	process := exec.CommandContext(life, program, "mount", d.mount)
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), "HARNESS_HOME="+d.home), log, log
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	process.Cancel, process.WaitDelay = func() error { return process.Process.Signal(syscall.SIGTERM) }, endLimit
	if err := process.Start(); err != nil {
		end()
		return err
	}
	d.end, d.ended = end, make(chan struct{})
	go func() {
		defer close(d.ended)
		_ = process.Wait()
	}()
	return nil
}

func (d *daemon) logPath() string { return filepath.Join(d.home, "daemon.log") }

func (d *daemon) awaitMount(ctx context.Context) error {
	for {
		// Until then, ctl is missing or a link that leads nowhere.
		if _, err := os.Stat(filepath.Join(d.mount, "ctl")); err == nil {
			return nil
		}
		select {
		case <-d.ended:
			return d.death()
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// death returns the last words of a daemon that has ended.
func (d *daemon) death() error {
	const most = 5
	log, _ := os.ReadFile(d.logPath())
	lines := bytes.Split(bytes.TrimSpace(log), []byte("\n"))
	return fmt.Errorf("the daemon ended: %s", bytes.Join(lines[max(0, len(lines)-most):], []byte("\n")))
}

// guard ends the daemon if ctx ends during run, since only that frees a call that waits on its mount.
func (d *daemon) guard(ctx context.Context, run func() error) error {
	defer context.AfterFunc(ctx, d.end)()
	err := run()
	if err != nil {
		// A dying daemon fails calls a moment before its last words are known.
		select {
		case <-d.ended:
			return d.death()
		case <-time.After(time.Second):
		}
	}
	return err
}

// close ends the daemon, and removes its mounts and folders.
func (d *daemon) close() error {
	if d.ended != nil {
		d.end()
		<-d.ended
	}
	if err := fuse.ClearStale(filepath.Join(d.home, "vm")); err != nil {
		return err
	}
	if d.mount != "" {
		if err := fuse.ClearStale(d.mount); err != nil {
			return err
		}
		_ = os.Remove(filepath.Join(d.mount, "ctl")) // there need be none
		if err := os.Remove(d.mount); err != nil {
			return err
		}
	}
	return os.RemoveAll(d.home)
}
