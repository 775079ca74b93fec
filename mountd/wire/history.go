package wire

import "time"

// Commit is the body of POST /sandboxes/{id}/snapshots.
type Commit struct {
	Message string `json:"message,omitempty"`
	IfHead  string `json:"if_head,omitempty"`
}

// A Snapshot is a commit. GET /sandboxes/{id}/snapshots answers with an array
// of all that are kept, newest first, or with ?ref= of that ref's history.
type Snapshot struct {
	ID        string    `json:"id"`
	Parent    string    `json:"parent"` // the nearest ancestor that is kept, or empty
	Message   string    `json:"message"`
	CreatedAt time.Time `json:"created_at"`
	Automatic bool      `json:"automatic"` // made by a checkout, and due to expire
	Unfrozen  bool      `json:"unfrozen"`  // the guest did not settle, so its disk is as after a power cut
	DiskOnly  bool      `json:"disk_only"` // of a container or a stopped sandbox: going back to it is a boot
	// Note tells whoever has just made it that it is on no branch.
	Note string `json:"note,omitempty"`
}

// NewBranch is the body of POST /sandboxes/{id}/branches.
type NewBranch struct {
	Name   string `json:"name"`
	Ref    string `json:"ref,omitempty"`    // empty for head
	Force  bool   `json:"force,omitempty"`  // move it if it exists
	Switch bool   `json:"switch,omitempty"` // make it the current one
}

// A Branch describes one. GET /sandboxes/{id}/branches answers with an array
// of them, by name.
type Branch struct {
	Name       string `json:"name"`
	SnapshotID string `json:"snapshot_id"`
	Current    bool   `json:"current"`
}

// Checkout is the body of POST /sandboxes/{id}/branch, which answers with a Sandbox.
type Checkout struct {
	Target string `json:"target"`
	Force  bool   `json:"force,omitempty"`
	Boot   bool   `json:"boot,omitempty"`
}
