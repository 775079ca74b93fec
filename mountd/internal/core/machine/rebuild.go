package machine

import (
	"context"
	"os"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

// Rebuild stores a fresh disk with the files of another, for a back end that
// mounts its disks. No machine may be writing to that other.
func (p *Pool) Rebuild(tx *cas.Tx, backend vmm.Backend, disk *cas.View) (cas.Root, error) {
	mounter, ok := backend.(vmm.Mounter)
	if !ok {
		return cas.Root{}, fs.Errorf(syscall.ENOTSUP, "the back end %s can take no disk from elsewhere", backend.Platform().VMM)
	}
	path := p.scratchPath("disk")
	defer os.Remove(path)
	return p.importDisk(tx, Image{WriteDisk: func(ctx context.Context, size int64, path string) error {
		return mounter.Rebuild(ctx, disk, size, path)
	}}, disk.Size(), path)
}
