package sandbox

import (
	"encoding/json"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/machine"
)

// A snapshot is a sandbox at one instant: its machine, and what the host keeps
// beside that. The trees of its jobs and its extensions are among the machine's.
type snapshot struct {
	machine.Snapshot
	Jobs    []job.Saved `json:"jobs,omitempty"`
	Sources []Source    `json:"sources,omitempty"`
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
