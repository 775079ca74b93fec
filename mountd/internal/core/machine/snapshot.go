package machine

import (
	"io"

	"harness/cas"
	"harness/vmm"
)

// Format is the version of snapshots as they are stored.
const Format = 1

// The trees that make a machine. One that was stopped has only a disk.
const (
	MemoryTree = "memory"
	DiskTree   = "disk"
	StateTree  = "state"
)

// A Snapshot is a machine at one instant, and all that is needed to judge
// whether a host can bring it back.
type Snapshot struct {
	Format   int                 `json:"format"`
	Trees    map[string]cas.Root `json:"trees,omitempty"`
	Shape    Shape               `json:"shape"`
	Platform vmm.Platform        `json:"platform"`
	Kernel   string              `json:"kernel,omitempty"`
	Init     int                 `json:"agent,omitempty"`
	// Unfrozen marks a guest that did not answer in time, so that its disk is
	// as after a power cut.
	Unfrozen bool `json:"unfrozen,omitempty"`

	// template is set if this is a template with at most another Env, WorkDir and User.
	template *Snapshot
}

// DiskSnapshot is the snapshot of a machine of which only the disk is kept.
func DiskSnapshot(shape Shape, disk cas.Root, unfrozen bool) Snapshot {
	return Snapshot{Format: Format, Shape: shape, Trees: map[string]cas.Root{DiskTree: disk}, Unfrozen: unfrozen}
}

// HasMemory reports whether it can be restored. Any other must be booted.
func (s Snapshot) HasMemory() bool {
	_, ok := s.Trees[MemoryTree]
	return ok
}

// Pin keeps its trees from the collector.
func (s Snapshot) Pin(store *cas.Store) (unpin func()) {
	var trees []*cas.Tree
	for _, root := range s.Trees {
		trees = append(trees, store.OpenTree(root))
	}
	return func() {
		for _, tree := range trees {
			_ = tree.Close()
		}
	}
}

func (s Snapshot) readState(store *cas.Store) ([]byte, error) {
	tree := store.OpenTree(s.Trees[StateTree])
	defer tree.Close()
	return io.ReadAll(io.NewSectionReader(tree, 0, tree.Size()))
}
