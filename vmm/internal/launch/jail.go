package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const kvmDevice = "/dev/kvm"

// enterJail moves to a root that holds the grants alone. They are bind mounts,
// so VMMs that map one file still share its cache. Every other mount is let go.
func enterJail(pl plan, grants []grant) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	// The new root covers Dir, so the sources are taken first.
	trees := make([]int, len(grants))
	for i, g := range grants {
		var err error
		if trees[i], err = cloneTree(g); err != nil {
			return fmt.Errorf("can't give the VMM %s: %w", g.source, err)
		}
	}
	if err := unix.Mount("jail", pl.Dir, "tmpfs", unix.MS_NOSUID, "mode=755,size=64k"); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := os.Chdir(pl.Dir); err != nil {
		return err
	}
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	for i, g := range grants {
		if err := attach(trees[i], g, pl); err != nil {
			return fmt.Errorf("can't give the VMM %s: %w", g.source, err)
		}
	}
	if pl.Binary != "" {
		// The dynamic loader finds a relocated program's libraries through this.
		if err := errors.Join(os.MkdirAll("proc/self", 0o755), os.Symlink(pl.Binary, "proc/self/exe")); err != nil {
			return err
		}
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

func cloneTree(g grant) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, g.source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if g.access == system || g.access == readOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
}

// attach puts a tree at its path under the current folder.
func attach(tree int, g grant, pl plan) error {
	defer unix.Close(tree)
	target := "." + g.path
	if _, err := os.Lstat(target); err == nil {
		return nil // within an earlier grant
	}
	var source unix.Stat_t
	if err := unix.Fstat(tree, &source); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	var err error
	switch {
	case g.path == kvmDevice && pl.Isolation == ownUID:
		// The host's node is closed to the VMM's uid.
		return unix.Mknod(target, unix.S_IFCHR|0o666, int(source.Rdev))
	case source.Mode&unix.S_IFMT == unix.S_IFDIR:
		err = unix.Mkdir(target, 0o755)
	default:
		err = unix.Mknod(target, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
