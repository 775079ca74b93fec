package build

import (
	"context"
	"fmt"

	"harness/mountd/internal/feature/build/copier"
	"harness/mountd/internal/feature/build/dockerfile"
)

// shareRun makes the guest's /run, which is in memory, and the disk's beneath it
// alike. A command has changed the first, and a copy the second. Every boot fills
// the first from the second, so /run is part of an image, as it is in Docker.
func (b *build) shareRun(ctx context.Context, step dockerfile.Step) error {
	if !b.box.HasView() {
		return nil
	}
	disk, err := b.box.SameDisk(ctx)
	if err != nil {
		return err
	}
	from := copier.Source{Root: disk, Pattern: "/run", Litter: []string{"/run/harness", "/run/systemd/", "/run/systemd/resolve"}}
	to := copier.Destination{Root: b.box.LiveView().WithOwner(nil), Path: "/run"}
	if step.Run != nil {
		from.Root, to.Root = to.Root, disk.WithOwner(nil)
		err = to.Empty(ctx)
	}
	if err == nil {
		err = to.Copy(ctx, from)
	}
	if err != nil {
		return fmt.Errorf("keeping /run: %w", err)
	}
	return nil
}
