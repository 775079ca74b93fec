package vmm

import (
	"context"
	"io"
)

// A Stager is a Backend that can restore in two steps, from a memory file that
// is nearly the right one. So a VMM can start before its capture is known, on a
// file that the host has cached.
type Stager interface {
	// Stage starts a VMM that runs no guest yet. It never writes to the disk before Run.
	Stage(ctx context.Context, spec Spec) (Staged, error)
}

// A Staged is a machine that may only be run or killed.
type Staged interface {
	Machine
	// Run completes the restore. The extents, which are sorted and in whole
	// pages, are read from memory and take the place of the memory file's. They
	// count as stored. If Run fails, Kill comes next.
	Run(ctx context.Context, state []byte, memory io.ReaderAt, differing []Extent) error
}
