// Package mount attaches FUSE connections to folders and detaches them, by
// system call where that is allowed and through fusermount3 otherwise. Unlike
// go-fuse's own mounting, it never lets a child process inherit the connection,
// which would keep the mount hanging after its server died.
package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	devicePath = "/dev/fuse"
	// A server that takes longer to answer is stuck, but it is not dead.
	probeTimeout = 5 * time.Second
)

// Options describe a mount, which is always nosuid and nodev.
type Options struct {
	Name       string
	AllowOther bool
	ReadOnly   bool
	// Unexamined is for a kernel that asks the server at every stat, and can't break a connection.
	Unexamined bool
}

// A Point is a folder with a connection attached.
type Point struct {
	dir        string
	dev        uint64 // unless it is unexamined
	unexamined bool

	mu   sync.Mutex
	gone bool
}

// Attach mounts a new connection at dir. The caller owns the descriptor.
func Attach(dir string, opts Options) (point *Point, device int, err error) {
	if dir, err = folder(dir); err != nil {
		return nil, 0, err
	}
	if device, err = openDevice(devicePath); err != nil {
		return nil, 0, err
	}
	if err = mountDevice(dir, device, opts); err != nil {
		_ = unix.Close(device)
		if !errors.Is(err, unix.EPERM) {
			return nil, 0, fmt.Errorf("cannot mount at %s: %w", dir, err)
		}
		if device, err = mountByHelper(dir, opts); err != nil {
			return nil, 0, err
		}
	}
	if opts.Unexamined {
		return &Point{dir: dir, unexamined: true}, device, nil
	}
	dev, err := deviceOf(dir)
	if err != nil {
		_ = unix.Close(device)
		return nil, 0, errors.Join(fmt.Errorf("cannot examine the new mount at %s: %w", dir, err), detach(dir))
	}
	return &Point{dir: dir, dev: dev}, device, nil
}

func openDevice(path string) (int, error) {
	device, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODEV):
		return 0, fs.Errorf(unix.ENODEV,
			"this machine has no %s: run `modprobe fuse`, or start the container with `--device %[1]s`", path)
	case err != nil:
		return 0, fmt.Errorf("cannot open %s (%w): run as root, or have root give you access to it", path, err)
	}
	return device, nil
}

// folder returns the true path of dir, which later changes of the current
// folder or of links cannot redirect.
func folder(dir string) (string, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("cannot mount at %s: %w", dir, err)
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return "", fs.Errorf(unix.ENOTDIR, "cannot mount at %s: it is not a folder", dir)
	}
	return path, nil
}

func mountDevice(dir string, device int, opts Options) error {
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if opts.ReadOnly {
		flags |= unix.MS_RDONLY
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d", device, unix.S_IFDIR, os.Geteuid(), os.Getegid())
	if opts.AllowOther {
		data += ",allow_other"
	}
	return unix.Mount(opts.Name, dir, "fuse."+opts.Name, flags, data)
}

// deviceOf returns st_dev without asking any FUSE server.
func deviceOf(path string) (uint64, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, 0, &stat)
	return unix.Mkdev(stat.Dev_major, stat.Dev_minor), err
}

// Detach breaks the connection and frees the folder. It does nothing if the
// folder no longer shows this mount.
func (p *Point) Detach() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unexamined {
		// EINVAL says that it has been unmounted already.
		if err := unix.Unmount(p.dir, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("cannot unmount %s: %w", p.dir, err)
		}
		return nil
	}
	if dev, err := deviceOf(p.dir); p.gone && alive(p.dir) || err != nil || dev != p.dev {
		return nil
	}
	// This is how a user without MNT_FORCE breaks a connection. Where fusectl
	// is not mounted, it lasts until its last user has left.
	if abort, err := os.OpenFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", unix.Minor(p.dev)), os.O_WRONLY, 0); err == nil {
		_, _ = abort.WriteString("1")
		_ = abort.Close()
	}
	if err := detach(p.dir); err != nil {
		return err
	}
	p.dev = 0
	return nil
}

// Lost records that the connection has ended. The kernel may then give its
// device number to another mount, which Detach must leave alone.
func (p *Point) Lost() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gone = true
}

func detach(dir string) error {
	err := unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH)
	if errors.Is(err, unix.EPERM) {
		err = unix.Unmount(dir, unix.MNT_DETACH) // older kernels let no user namespace force it
	}
	if errors.Is(err, unix.EPERM) {
		return unmountByHelper(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", dir, err)
	}
	return nil
}

// ClearStale detaches the dead mounts at dir, and returns EBUSY for a live one.
func ClearStale(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	for {
		isFUSE, err := probe(dir)
		switch {
		case isDead(err):
			if err := detach(dir); err != nil {
				return err
			}
		case isFUSE && isMountRoot(dir):
			return fs.Errorf(unix.EBUSY, "%s is already mounted by a running program: stop it, or choose another folder", dir)
		default:
			return nil
		}
	}
}

func isMountRoot(dir string) bool {
	inside, _ := deviceOf(dir)
	outside, _ := deviceOf(dir + "/..")
	return inside != outside
}

func alive(dir string) bool {
	_, err := probe(dir)
	return !isDead(err)
}

func isDead(err error) bool {
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// probe uses statfs(2), which the kernel never answers from a cache.
func probe(dir string) (isFUSE bool, err error) {
	var stat unix.Statfs_t
	answer := make(chan error, 1)
	go func() { answer <- unix.Statfs(dir, &stat) }()
	select {
	case err := <-answer:
		return err == nil && stat.Type == unix.FUSE_SUPER_MAGIC, err
	case <-time.After(probeTimeout):
		return true, nil
	}
}
