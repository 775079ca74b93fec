package local

import (
	"context"

	"golang.org/x/sys/unix"

	"harness/fs"
)

func (n node) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	child, err := n.child(name)
	if err != nil {
		return nil, fs.Attr{}, err
	}
	var found fs.Node = child
	attr, err := ask(child, func(fd int) (fs.Attr, error) {
		if n.root.Crossing != nil {
			if standIn := n.root.Crossing(fd); standIn != nil {
				found = standIn
				return standIn.Stat(ctx)
			}
		}
		return stat(fd)
	})
	if err != nil {
		return nil, fs.Attr{}, err
	}
	return found, attr, nil
}

// withEntry checks name and calls use with a descriptor for the folder. It
// returns the node of that name.
func (n node) withEntry(name string, use func(dir int) error) (fs.Node, error) {
	child, err := n.child(name)
	if err != nil {
		return nil, err
	}
	if err := n.with(use); err != nil {
		return nil, err
	}
	return child, nil
}

func (n node) Make(_ context.Context, name string, spec fs.Spec) (fs.Node, error) {
	return n.withEntry(name, func(dir int) (err error) {
		switch spec.Mode & unix.S_IFMT {
		case unix.S_IFLNK:
			return unix.Symlinkat(spec.Target, dir, name)
		case unix.S_IFDIR:
			err = unix.Mkdirat(dir, name, spec.Mode&permBits)
		default:
			err = unix.Mknodat(dir, name, spec.Mode, int(spec.Rdev))
		}
		if err != nil {
			return err
		}
		made, err := n.root.resolveBelow(dir, name)
		if err != nil {
			return err
		}
		defer release(made)
		return undoUmask(made, spec.Mode)
	})
}

func (n node) Remove(_ context.Context, name string, isDir bool) error {
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	_, err := n.withEntry(name, func(dir int) error { return unix.Unlinkat(dir, name, flags) })
	return err
}

func (n node) Rename(_ context.Context, name string, to fs.Node, newName string) error {
	destination, err := n.sibling(to)
	if err != nil {
		return err
	}
	_, err = n.withEntry(name, func(dir int) error {
		_, err := destination.withEntry(newName, func(newDir int) error {
			return unix.Renameat(dir, name, newDir, newName)
		})
		return err
	})
	return err
}

func (n node) Link(_ context.Context, name string, existing fs.Node) (fs.Node, error) {
	source, err := n.sibling(existing)
	if err != nil {
		return nil, err
	}
	return n.withEntry(name, func(dir int) error {
		return source.with(func(fd int) error {
			// This follows only the entry in /proc, never a link that it leads to.
			return unix.Linkat(unix.AT_FDCWD, procPath(fd), dir, name, unix.AT_SYMLINK_FOLLOW)
		})
	})
}
