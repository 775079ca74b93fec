package sandbox

import "harness/mountd/internal/core/machine"

// These are package machine's. They are named here too, so that features and
// views need not import that.
type (
	// A Shape is what a machine is made of.
	Shape = machine.Shape
	// An Image is a root filesystem.
	Image = machine.Image
	// A Capability is something that a new sandbox may ask for.
	Capability = machine.Capability
)

// The trees of a commit that make a machine.
const (
	MemoryTree = machine.MemoryTree
	DiskTree   = machine.DiskTree
	StateTree  = machine.StateTree
)

// DefaultShape is a sandbox of which nothing was asked.
func DefaultShape() Shape { return machine.DefaultShape() }

// FormatSize writes a size exactly, in the largest unit that divides it.
func FormatSize(size int64) string { return machine.FormatSize(size) }
