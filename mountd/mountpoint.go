package mountd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/fuse"
)

const systemMountPoint = "/harness"

// prepareMountPoint settles d.Dir, and makes it ready to be mounted on.
func (d *daemon) prepareMountPoint() (err error) {
	switch {
	case d.NoMount:
		d.Dir = ""
		return nil
	case d.Dir == "":
		d.Dir, err = defaultMountPoint()
	default:
		d.Dir, err = filepath.Abs(d.Dir)
	}
	if err != nil {
		return err
	}
	if err := fuse.ClearStale(d.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(d.Dir, 0o755); err != nil {
		return fmt.Errorf("%w; name a folder of your own to mount on", err)
	}
	dir, dirErr := filepath.EvalSymlinks(d.Dir)
	home, homeErr := filepath.EvalSymlinks(d.Home.Dir)
	if err := errors.Join(dirErr, homeErr); err != nil {
		return err
	}
	if dir == "/" || strings.HasPrefix(home+"/", dir+"/") {
		return fs.Errorf(syscall.EINVAL, "mounting on %s would hide the daemon's own home, %s; name another folder", d.Dir, d.Home.Dir)
	}
	// While nothing is mounted, a write to ctl must fail rather than make a
	// file. Permissions would not stop root; a link that leads nowhere does.
	err = os.Symlink("harness-is-not-mounted/ctl", filepath.Join(d.Dir, "ctl"))
	if err != nil && !errors.Is(err, os.ErrExist) {
		d.Log.Warn("a write to ctl while unmounted may not fail", "error", err)
	}
	return nil
}

func defaultMountPoint() (string, error) {
	_ = fuse.ClearStale(systemMountPoint)
	if os.MkdirAll(systemMountPoint, 0o755) == nil && unix.Access(systemMountPoint, unix.W_OK) == nil {
		return systemMountPoint, nil
	}
	user, err := os.UserHomeDir()
	return filepath.Join(user, "harness"), err
}

// likelyMountPoint is where the home's daemon was last mounted, or else where one
// would be by default. It makes and clears nothing.
func (h Home) likelyMountPoint() string {
	if file, err := os.Open(filepath.Join(h.Dir, "lock")); err == nil {
		defer file.Close()
		if last := (homeLock{file}).lastMountPoint(); last != "" {
			return last
		}
	}
	if unix.Access("/", unix.W_OK) == nil || unix.Access(systemMountPoint, unix.W_OK) == nil {
		return systemMountPoint
	}
	user, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(user, h.Dir), "harness")
}
