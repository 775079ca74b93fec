package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"harness/fs"
	"harness/fs/atomicfile"
)

// A target is a backup's folder, locked as a daemon would lock it.
type target struct {
	dir    string
	home   string
	homeID string
	writer string
	lock   *flock.Flock
	last   mark

	staged []string // the names of the files that are in the staging folder
	result Result
}

func (v *Service) openTarget(dir string, force bool) (*target, error) {
	dir, err := v.checkPlace(dir)
	if err != nil {
		return nil, err
	}
	t := &target{dir: dir, home: v.Host.Dir, result: Result{Dir: dir}, lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o600))}
	v.idMu.Lock()
	t.homeID, err = homeID(v.Host.Dir)
	v.idMu.Unlock()
	if err != nil {
		return nil, err
	}
	own, err := readMark(t.home)
	if err != nil {
		return nil, err
	}
	t.writer = writerID(t.home, own)
	if err := t.claim(); err != nil {
		return nil, err
	}
	if locked, err := t.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fs.Errorf(syscall.EBUSY, "%s is in use, as a home or by another backup; end that first, or name another folder", dir)
	}
	t.last, err = readMark(dir)
	switch isOrigin := own.Serial != "" && t.last.Serial == own.Serial; {
	case err != nil || force:
	case t.last.State == opened:
		err = fs.Errorf(syscall.EEXIST, "%s has been opened as a home since the last backup; name another folder, or give -f to lose what was done there", dir)
	case t.last.Writer != t.writer && !isOrigin:
		err = fs.Errorf(syscall.EEXIST, "%s was last written by another copy of this home, or from another place, and may have work that this one lacks; name another folder, or give -f to lose that", dir)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *target) close() { _ = t.lock.Close() } // It was never written.

// checkPlace returns the path without its links.
func (v *Service) checkPlace(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fs.Errorf(syscall.EINVAL, "%.200q is relative, and the daemon does not know to what; give an absolute path", dir)
	}
	// The tree is looked for before following links too, which could lead through it.
	if v.Tree != "" && (inside(filepath.Clean(dir), v.Tree) || inside(resolve(dir), filepath.Join(resolve(filepath.Dir(v.Tree)), filepath.Base(v.Tree)))) {
		return "", fs.Errorf(syscall.EINVAL, "%.200q is in the daemon's own tree, which it cannot use; name a folder outside it", dir)
	}
	dir = resolve(dir)
	for _, own := range []string{resolve(v.Host.Dir), resolve(filepath.Join(v.Host.Dir, "store"))} {
		if inside(dir, own) || inside(own, dir) {
			return "", fs.Errorf(syscall.EINVAL, "%.200q overlaps the home, %s; name a folder outside it, and best on another disk", dir, v.Host.Dir)
		}
	}
	for _, s := range v.Host.List() {
		settings := s.Info().Settings
		seen := []string{settings.Workspace}
		for _, share := range settings.Shares {
			seen = append(seen, share.Host)
		}
		if slices.ContainsFunc(seen, func(top string) bool { return filepath.IsAbs(top) && inside(dir, top) }) {
			return "", fs.Errorf(syscall.EACCES, "%.200q is in a folder that sandbox %s sees, and a backup holds the secrets; name another folder", dir, s.Name())
		}
	}
	return dir, nil
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func inside(path, top string) bool { return top == "/" || strings.HasPrefix(path+"/", top+"/") }

// claim marks a new or empty folder as this home's, and touches none that is another's.
func (t *target) claim() error {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return fs.Errorf(fs.Errno(err), "cannot make the backup's folder: %w", err)
	}
	entries, err := os.ReadDir(t.dir)
	if err != nil {
		return err
	}
	m, err := readMark(t.dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(t.dir)
	isContent := func(e os.DirEntry) bool {
		return e.Name() != "lost+found" && !strings.HasPrefix(e.Name(), "."+markFile)
	}
	switch {
	case err != nil:
		return err
	case m.State == "" && slices.ContainsFunc(entries, isContent):
		return fs.Errorf(syscall.ENOTEMPTY, "%s has files, and is no backup; name a new or empty folder", t.dir)
	case m.State != "" && m.Home != t.homeID:
		return fs.Errorf(syscall.EEXIST, "%s is the backup of another home, or of an earlier one in this place; name another folder", t.dir)
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fs.Errorf(syscall.EACCES, "%s belongs to another user than the daemon, and a backup holds the secrets; name a new folder", t.dir)
	}
	if err := os.Chmod(t.dir, 0o700); err != nil || m.State != "" {
		return err
	}
	return errors.Join(mark{Home: t.homeID, State: unfinished, Writer: t.writer}.write(t.dir), atomicfile.SyncFolder(filepath.Dir(t.dir)))
}
