package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A borrowedInit is a mount of each of init's files, by its path in the guest. All
// containers run one copy, so none pays for it in time or memory.
type borrowedInit map[string]int

func (p Plan) borrowInit() (borrowedInit, error) {
	dir := filepath.Join(p.Shared, "init-"+filepath.Base(p.Initrd)) // the cache names it by its digest
	if _, err := os.Stat(dir); err != nil {
		if err := unpackOnce(p.Initrd, dir); err != nil {
			return nil, err
		}
	}
	mounts := borrowedInit{}
	return mounts, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		mounts[name], err = unix.OpenTree(unix.AT_FDCWD, filepath.Join(dir, name), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		return os.NewSyscallError("open_tree", err)
	})
}

// unpackOnce makes dir appear whole, though other supervisors are at it too.
func unpackOnce(initrd, dir string) error {
	archive, err := os.ReadFile(initrd)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := unpackInit(archive, draft); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// mount shows the files under root, read-only.
func (b borrowedInit) mount(root string) error {
	for name, tree := range b {
		path := filepath.Join(root, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o755),
			unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Propagation: unix.MS_PRIVATE,
				Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Attr_clr: unix.MOUNT_ATTR_NOEXEC}))
		if err == nil {
			err = unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
		}
		_ = unix.Close(tree)
		if err != nil {
			return &os.PathError{Op: "mount", Path: path, Err: err}
		}
	}
	return nil
}
