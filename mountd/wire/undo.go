package wire

import "time"

// A Removed is a sandbox that was removed. GET /removed answers with an array
// of those that can be restored, the last removed first.
type Removed struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Image     string    `json:"image"`
	Commits   int       `json:"commits"`
	RemovedAt time.Time `json:"removed_at"`
	Until     time.Time `json:"until,omitzero"` // it can be restored; left out if it is gone for good
	With      string    `json:"with,omitempty"` // the ID of the sandbox whose guest made it, and that it went with
}

// A Removal is the answer to DELETE /sandboxes/{id}.
type Removal struct {
	OK      bool      `json:"ok"`
	Removed []Removed `json:"removed"` // the sandbox, and then the forks that its guest had made
	Notes   []string  `json:"notes,omitempty"`
}

// Restore is the body of POST /removed/{name}/restore, which answers with a Sandbox.
type Restore struct {
	As string `json:"as,omitempty"` // its new name; empty for the one that it had
}

// Prune is the body of POST /sandboxes/{id}/prune.
type Prune struct {
	DryRun bool `json:"dry_run,omitempty"` // only list them
}

// A Drop is the answer to dropping a commit and to pruning.
type Drop struct {
	OK      bool       `json:"ok"`
	Commits []Snapshot `json:"commits"`        // newest first
	Until   time.Time  `json:"until,omitzero"` // they can be brought back; left out if they can't
}

// Undrop is the body of POST /sandboxes/{id}/undrop, which answers with an array of Snapshots.
type Undrop struct {
	SnapshotID string `json:"snapshot_id,omitempty"` // empty for all that the last drop or prune dropped
}

// A Move is a line of a reflog. GET /sandboxes/{id}/reflog answers with an array
// of them, newest first.
type Move struct {
	Time    time.Time `json:"time"`
	Ref     string    `json:"ref"`     // HEAD or a branch; empty for the last three actions
	Action  string    `json:"action"`  // create, commit, checkout, branch, move, delete, save, drop or expire
	From    string    `json:"from"`    // the commit that was left, or dropped
	To      string    `json:"to"`      // the commit that was reached
	Message string    `json:"message"` // of To, or else of From
}

// Pushed is the answer to POST /sandboxes/{id}/push.
type Pushed struct {
	OK    bool     `json:"ok"`
	Notes []string `json:"notes,omitempty"` // on what stays behind
}

// NoteHeader carries the same notes for an export, one in each.
const NoteHeader = "Harness-Note"

// Collected is the answer to POST /gc.
type Collected struct {
	OK        bool      `json:"ok"`
	Sandboxes []Removed `json:"sandboxes"` // the removed ones that it deleted for good
	Commits   int       `json:"commits"`   // how many dropped ones it did
	Freed     int64     `json:"freed"`     // bytes of the store
}

// Space is the answer to GET /df. Its sizes are in bytes.
type Space struct {
	Parts []Portion `json:"parts"`
	Total int64     `json:"total"` // of the parts
	Free  int64     `json:"free"`  // on the home's disk
}

// A Portion is some of the space that harness takes. No byte is in two of them.
type Portion struct {
	// Kind is sandbox, shared, templates, dropped, removed, garbage, overhead, other or images.
	Kind  string `json:"kind"`
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Bytes int64  `json:"bytes"`
}
