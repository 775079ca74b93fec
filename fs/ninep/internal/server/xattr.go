package server

import (
	"context"
	"syscall"

	"github.com/hugelgupf/p9/p9"

	"harness/fs"
)

// withXattrs runs call on the node if it is a T.
func withXattrs[T any](f *file, call func(context.Context, T) error) error {
	return f.do(func(ctx context.Context, at place) error {
		node, ok := at.node.(T)
		if !ok {
			return syscall.EOPNOTSUPP
		}
		return call(ctx, node)
	})
}

func (f *file) GetXattr(name string) (value []byte, err error) {
	err = withXattrs(f, func(ctx context.Context, node fs.XattrReader) (err error) {
		value, err = node.GetXattr(ctx, name)
		return err
	})
	return value, err
}

func (f *file) ListXattrs() (names []string, err error) {
	err = withXattrs(f, func(ctx context.Context, node fs.XattrReader) (err error) {
		names, err = node.ListXattrs(ctx)
		return err
	})
	return names, err
}

func (f *file) SetXattr(name string, value []byte, flags p9.XattrFlags) error {
	return withXattrs(f, func(ctx context.Context, node fs.XattrWriter) error {
		return node.SetXattr(ctx, name, value, int(flags))
	})
}

func (f *file) RemoveXattr(name string) error {
	return withXattrs(f, func(ctx context.Context, node fs.XattrWriter) error {
		return node.RemoveXattr(ctx, name)
	})
}
