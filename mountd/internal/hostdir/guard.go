// Package hostdir decides which of the host's folders a guest may be given, and
// opens them so that no link is followed.
package hostdir

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// A Guard keeps the daemon's own folders from guests.
type Guard struct {
	Home string
	Tree string // where the file tree is mounted, if it is
}

// Resolve returns the path, without links, of a folder that a guest may be
// given. That path is the one to keep, as Open follows no link.
func (g Guard) Resolve(dir string) (string, error) {
	// Also before resolving, which inside the tree could wait for this very command.
	if g.Tree != "" && inside(filepath.Clean(dir), g.Tree) {
		return "", errInTree(dir)
	}
	real, err := filepath.EvalSymlinks(dir)
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(real)
	}
	if err != nil || !info.IsDir() {
		return "", fs.Errorf(cmp.Or(fs.Errno(err), syscall.ENOTDIR), "%.200q is not a folder that the daemon can use; check the path", dir)
	}
	if g.Tree != "" && inside(real, resolved(g.Tree)) {
		return "", errInTree(dir)
	}
	if home := resolved(g.Home); inside(real, home) || inside(home, real) {
		return "", fs.Errorf(syscall.EACCES, "%.200q overlaps the daemon's home, %s, which holds the secrets; name another folder, or move HARNESS_HOME", dir, home)
	}
	return real, nil
}

// ResolveWhole is Resolve for a folder that the daemon will read all of, across mounts.
func (g Guard) ResolveWhole(dir string) (string, error) {
	real, err := g.Resolve(dir)
	if err == nil && g.Tree != "" && inside(resolved(g.Tree), real) {
		return "", fs.Errorf(syscall.EINVAL, "%.200q holds the daemon's own tree, which it cannot read; name another folder", dir)
	}
	return real, err
}

// InTree reports whether a path is in the daemon's own tree, or leads there.
func (g Guard) InTree(name string) bool {
	return g.Tree != "" && (inside(filepath.Clean(name), g.Tree) || inside(resolved(name), resolved(g.Tree)))
}

func errInTree(dir string) error {
	return fs.Errorf(syscall.EINVAL, "%.200q is in the daemon's own tree, which it cannot read; use harness cp, or fork", dir)
}

func resolved(dir string) string {
	real, _ := filepath.EvalSymlinks(dir)
	return cmp.Or(real, dir)
}

func inside(dir, top string) bool { return top == "/" || strings.HasPrefix(dir+"/", top+"/") }
