package outside

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// hostFolder returns the path, without links, of a folder that a guest may be
// given. That path is what is kept, as package workspace follows no link.
func (w *World) hostFolder(dir string) (string, error) {
	// Also before resolving, which inside the tree could wait for this very command.
	if w.config.Tree != "" && inside(filepath.Clean(dir), w.config.Tree) {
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
	if w.config.Tree != "" && inside(real, resolved(w.config.Tree)) {
		return "", errInTree(dir)
	}
	if home := resolved(w.config.Dir); inside(real, home) || inside(home, real) {
		return "", fs.Errorf(syscall.EACCES, "%.200q overlaps the daemon's home, %s, which holds the secrets; name another folder, or move HARNESS_HOME", dir, home)
	}
	return real, nil
}

func errInTree(dir string) error {
	return fs.Errorf(syscall.EINVAL, "%.200q is in the daemon's own tree, which it cannot read; use harness cp, or fork", dir)
}

func resolved(dir string) string {
	real, _ := filepath.EvalSymlinks(dir)
	return cmp.Or(real, dir)
}

func inside(dir, top string) bool { return top == "/" || strings.HasPrefix(dir+"/", top+"/") }
