package vmfiles

import (
	"context"

	"harness/cas"
	"harness/fs"
)

// A memoryFile may be opened for writing, as QEMU does, but not written.
type memoryFile struct {
	store *cas.Store
	root  cas.Root
}

func (f memoryFile) Stat(context.Context) (fs.Attr, error) {
	return fileAttr(f.root.Size, fs.Frozen), nil
}

func (f memoryFile) Open(context.Context, int) (fs.Handle, error) {
	return fs.ReadHandle(f.store.OpenTree(f.root)), nil
}
