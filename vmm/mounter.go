package vmm

import (
	"context"
	"io"

	"harness/vmm/internal/loop"
)

// A Mounter is a back end whose disks the host's own kernel mounts. That kernel's
// ext4 is not hardened against a crafted disk, so Boot and Restore must be given
// only one that this host has formatted, and that nothing but such a back end has
// written since.
type Mounter interface {
	// Rebuild makes path a sparse file of size bytes: a fresh disk with the files of
	// one that may be hostile. If those can't be copied whole, it returns EUCLEAN.
	Rebuild(ctx context.Context, from io.ReaderAt, size int64, path string) error
}

// A Settler is a Mounter's Machine.
type Settler interface {
	// Settle pauses the machine and leaves its disk whole. Resume or Kill comes next.
	Settle(ctx context.Context) error
}

// RoomToMount returns ENOSPC if the disk that holds dir is too full for a
// Mounter's machines. They are refused space before the store is.
func RoomToMount(dir string) error { return loop.CheckRoom(dir) }
