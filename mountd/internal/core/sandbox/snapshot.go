package sandbox

import (
	"encoding/json"
	"io"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/job"
	"harness/vmm"
)

// The trees that make a machine. One that was stopped has only a disk.
const (
	MemoryTree = "memory"
	DiskTree   = "disk"
	StateTree  = "state"
)

// A snapshot is a machine at one instant, and all that is needed to judge
// whether a host can bring it back.
type snapshot struct {
	Format   int                 `json:"format"`
	Trees    map[string]cas.Root `json:"trees,omitempty"`
	Shape    Shape               `json:"shape"`
	Platform vmm.Platform        `json:"platform"`
	Kernel   string              `json:"kernel,omitempty"`
	Init     int                 `json:"agent,omitempty"`
	// Unfrozen marks a guest that did not answer in time, so that its disk is
	// as after a power cut.
	Unfrozen bool        `json:"unfrozen,omitempty"`
	Jobs     []job.Saved `json:"jobs,omitempty"`
	Sources  []Source    `json:"sources,omitempty"`

	// template is set if this is a template with at most another Env and WorkDir.
	template *snapshot
}

func (s snapshot) hasMemory() bool {
	_, ok := s.Trees[MemoryTree]
	return ok
}

// A Commit is a snapshot with a place in history. It never changes.
type Commit struct {
	ID, Parent cas.Hash
	Time       time.Time
	Message    string
	snapshot   snapshot
}

// Tree returns the root of one of the machine's files.
func (c *Commit) Tree(name string) (cas.Root, bool) {
	root, ok := c.snapshot.Trees[name]
	return root, ok
}

// Unfrozen reports that the guest did not settle its disk for this commit.
func (c *Commit) Unfrozen() bool { return c.snapshot.Unfrozen }

// Short returns enough of an ID for a message.
func Short(id cas.Hash) string { return id.String()[:12] }

// ReadCommit reads any commit of the store. The trees of a dropped one may be gone.
func (h *Host) ReadCommit(id cas.Hash) (*Commit, error) {
	stored, err := h.Store.Commit(id)
	if err != nil {
		return nil, err
	}
	commit := &Commit{ID: id, Parent: stored.Parent, Time: stored.Time, Message: stored.Message}
	if err := json.Unmarshal(stored.Meta, &commit.snapshot); err != nil {
		return nil, err
	}
	commit.snapshot.Trees = stored.Trees
	return commit, checkFormat("commit "+Short(id), commit.snapshot.Format)
}

func putCommit(tx *cas.Tx, parent cas.Hash, message string, snap snapshot) (*Commit, error) {
	commit := &Commit{Parent: parent, Time: time.Now(), Message: message, snapshot: snap}
	snap.Trees = nil // the store keeps them itself
	meta, err := json.Marshal(snap)
	if err != nil {
		return nil, err
	}
	commit.ID, err = tx.PutCommit(cas.Commit{Parent: parent, Time: commit.Time, Message: message,
		Trees: commit.snapshot.Trees, Meta: meta})
	return commit, err
}

func (h *Host) readTree(root cas.Root) ([]byte, error) {
	tree := h.Store.OpenTree(root)
	defer tree.Close()
	return io.ReadAll(io.NewSectionReader(tree, 0, root.Size))
}
