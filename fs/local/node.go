package local

import (
	"context"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

type node struct {
	root *Root
	path string // valid names joined by slashes; "" for the root
}

func (n node) place() node { return n }

// sibling returns other as a node of the same tree.
func (n node) sibling(other fs.Node) (node, error) {
	if placed, ok := other.(interface{ place() node }); ok && placed.place().root == n.root {
		return placed.place(), nil
	}
	return node{}, syscall.EXDEV
}

func (n node) child(name string) (node, error) {
	switch {
	case len(name) > unix.NAME_MAX:
		return node{}, syscall.ENAMETOOLONG
	case !fs.ValidName(name):
		return node{}, fs.Errorf(syscall.EINVAL, "%q cannot be the name of a file", name)
	case n.path == "":
		return node{n.root, name}, nil
	}
	return node{n.root, n.path + "/" + name}, nil
}

// with calls use with an O_PATH descriptor for the node.
func (n node) with(use func(fd int) error) error {
	fd, err := n.root.resolve(n.path)
	if err != nil {
		return err
	}
	defer release(fd)
	return use(fd)
}

func ask[T any](n node, question func(fd int) (T, error)) (answer T, err error) {
	err = n.with(func(fd int) (err error) {
		answer, err = question(fd)
		return err
	})
	return answer, err
}

func (n node) Stat(context.Context) (fs.Attr, error) { return ask(n, stat) }

func (n node) SetAttr(_ context.Context, change fs.Change) error {
	return n.with(func(fd int) error { return setAttr(fd, change) })
}

func (n node) Readlink(context.Context) (string, error) {
	return ask(n, func(fd int) (string, error) {
		target := make([]byte, unix.PathMax)
		length, err := unix.Readlinkat(fd, "", target)
		switch err {
		case nil:
			return string(target[:length]), nil
		case unix.ENOENT: // how the empty path says "not a link"
			return "", syscall.EINVAL
		}
		return "", err
	})
}

func (n node) StatFS(context.Context) (fs.Capacity, error) {
	return ask(n, func(fd int) (fs.Capacity, error) {
		var st unix.Statfs_t
		err := unix.Fstatfs(fd, &st)
		return fs.Capacity{
			BlockSize: uint32(st.Bsize), Blocks: st.Blocks, FreeBlocks: st.Bfree,
			AvailableBlocks: st.Bavail, Files: st.Files, FreeFiles: st.Ffree,
		}, err
	})
}
