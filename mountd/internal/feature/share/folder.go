package share

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/fs/local"
	"harness/mountd/internal/hostdir"
)

// A Folder is one of the host that a guest uses live.
type Folder struct {
	folder   *local.Root
	readOnly bool
}

// Open opens dir. A relative dir lies under workspace, is made if it is
// missing, and may not climb out of the workspace.
func Open(workspace, dir string, readOnly bool) (*Folder, error) {
	var folder *local.Root
	var err error
	switch {
	case filepath.IsAbs(dir):
		folder, err = hostdir.Open(dir)
	case workspace == "" || dir == "":
		err = fs.Errorf(syscall.EINVAL, "the share %q needs a workspace to lie under: give an absolute folder", dir)
	case !filepath.IsLocal(dir):
		err = fs.Errorf(syscall.EACCES, "the share %q leads out of the workspace: give an absolute folder if you mean that", dir)
	default:
		folder, err = openBelow(workspace, filepath.Clean(dir))
	}
	if err != nil {
		return nil, err
	}
	return &Folder{folder, readOnly}, nil
}

func openBelow(workspace, dir string) (*local.Root, error) {
	whole := filepath.Join(workspace, dir)
	folder, err := hostdir.Open(whole)
	if !errors.Is(err, syscall.ENOENT) {
		return folder, err
	}
	root, err := os.OpenRoot(workspace)
	if err == nil {
		err = errors.Join(root.MkdirAll(dir, 0o755), root.Close())
	}
	if err != nil {
		return nil, fs.Errorf(fs.Errno(err), "cannot make %q in the workspace: %w", dir, err)
	}
	return hostdir.Open(whole)
}

// Root returns the folder as the guest may use it. Everything in it is root's, which
// init shows as the asking user's, and a change of owner does nothing.
func (s *Folder) Root() fs.Dir { return shared{s.folder, s} }

// Close lets go of the folder. Open files stay usable.
func (s *Folder) Close() error { return s.folder.Close() }
