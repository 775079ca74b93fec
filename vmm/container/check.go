package container

import (
	"context"
	"fmt"
	"syscall"

	"harness/vmm"
	"harness/vmm/internal/launch"
)

const (
	checkMemory = 1 << 30
	repaired    = 1 // e2fsck's highest status for a disk that is now sound
)

// check has e2fsck replay the journal and read all the metadata, making only the
// repairs that lose nothing. It parses what a guest wrote, so it is confined like a VMM.
func (b *backend) check(ctx context.Context, spec vmm.Spec) error {
	process, err := launch.Start(launch.Spec{Binary: b.e2fsck, Args: []string{"-f", "-p", "./disk"}, Dir: spec.Dir,
		ReadWrite: map[string]string{"disk": spec.Disk}, CPUs: 1, Memory: checkMemory})
	if err != nil {
		return err
	}
	status, err := process.Wait(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("checking the disk did not finish: %w", err)
	case status > repaired:
		return fmt.Errorf("the disk fails e2fsck, so the host will not mount it; check out another commit, or run this one in a VM%s: %w",
			process.LastWords(), syscall.EUCLEAN)
	}
	return nil
}
