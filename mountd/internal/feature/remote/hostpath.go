package remote

import (
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// checkPath refuses a path in the daemon's own tree, where it could wait for itself.
func (r *Remotes) checkPath(path string) error {
	if !filepath.IsAbs(path) {
		return fs.Errorf(syscall.EINVAL, "%.200q is relative, and the daemon does not know to what; give an absolute path", path)
	}
	// The tree is looked for before following links too, which could lead through it.
	if r.tree != "" && (inside(filepath.Clean(path), r.tree) || inside(resolve(path), resolve(filepath.Dir(r.tree))+"/"+filepath.Base(r.tree))) {
		return fs.Errorf(syscall.EINVAL, "%.200q is in the daemon's own tree, which it cannot use; name a path outside it", path)
	}
	return nil
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func inside(path, top string) bool { return strings.HasPrefix(path+"/", filepath.Clean(top)+"/") }
