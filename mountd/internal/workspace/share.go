package workspace

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/fs/local"
)

// A Share is a folder of the host that a guest uses live.
type Share struct {
	folder   *local.Root
	readOnly bool
}

// OpenShare opens dir. A relative dir lies under workspace, is made if it is
// missing, and may not leave the workspace, by ".." or through a link.
func OpenShare(workspace, dir string, readOnly bool) (*Share, error) {
	if !filepath.IsAbs(dir) {
		below, err := openBelow(workspace, dir)
		if err != nil {
			return nil, err
		}
		defer below.Close()
		// By descriptor, since a guest may be swapping the names meanwhile.
		dir = "/proc/self/fd/" + strconv.Itoa(int(below.Fd()))
	}
	folder, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Share{folder, readOnly}, nil
}

func openBelow(workspace, dir string) (*os.File, error) {
	switch {
	case workspace == "" || dir == "":
		return nil, fs.Errorf(syscall.EINVAL, "the share %q needs a workspace to lie under: give an absolute folder", dir)
	case !filepath.IsLocal(dir):
		return nil, errClimbs(dir)
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, fs.Errorf(fs.Errno(err), "cannot use the workspace: %w", err)
	}
	defer root.Close()
	var folder *os.File
	if err = root.MkdirAll(filepath.Clean(dir), 0o755); err == nil || os.IsExist(err) {
		folder, err = root.OpenFile(filepath.Clean(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	}
	switch kind := fs.Errno(err); kind {
	case 0:
		return folder, nil
	case syscall.EIO: // an escape is the one error of os.Root that has no errno
		return nil, errClimbs(dir)
	default:
		return nil, fs.Errorf(kind, "cannot share %q: %w", dir, err)
	}
}

func errClimbs(dir string) error {
	return fs.Errorf(syscall.EACCES, "the share %q leads out of the workspace: give an absolute folder if you mean that", dir)
}

// Root returns the folder as the guest may use it. Everything in it appears to
// be root's, and a change of owner does nothing.
func (s *Share) Root() fs.Dir { return shared{s.folder, s} }

// Close lets go of the folder. Open files stay usable.
func (s *Share) Close() error { return s.folder.Close() }
