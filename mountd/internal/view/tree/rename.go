package tree

import (
	"context"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Rename renames a sandbox, or else a temporary file.
func (d rootDir) Rename(ctx context.Context, name string, to fs.Node, newName string) error {
	s, err := d.t.host.Get(name)
	if err != nil {
		return d.controlDir.Rename(ctx, name, to, newName)
	}
	if _, inRoot := to.(rootDir); inRoot {
		err = d.t.run(ctx, ops.RenameLater{On: ops.At(s), Rename: wire.Rename{Name: newName}})
	} else { // which is what mv tries if the new name is a sandbox's
		err = fs.Errorf(syscall.EPERM, "a sandbox can't move into another; give a new name that is not in use")
	}
	return report(d.t.host, "mv "+name, err)
}
