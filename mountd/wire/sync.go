package wire

// Sync is the body of POST /sandboxes/{id}/sync.
type Sync struct {
	DryRun bool `json:"dry_run,omitempty"`
	In     bool `json:"in,omitempty"` // only take the host's changes into the guest
	// Ours settles each conflict with the host's file, and Theirs with the guest's.
	Ours   bool     `json:"ours,omitempty"`
	Theirs bool     `json:"theirs,omitempty"`
	Paths  []string `json:"paths,omitempty"` // whose conflicts they settle, relative to the folder; none for all
	Force  bool     `json:"force,omitempty"` // though most files would go, or the host has switched branch
	// From is the folder that a user stands in who has not named the sandbox. If
	// that is another sandbox's workspace, the request is refused.
	From string `json:"from,omitempty"`
}

// UndoSync is the body of POST /sync/undo. It means the last sync to the workspace
// that holds Folder or, if there is none, the last by a sandbox of that Name.
type UndoSync struct {
	Folder string `json:"folder,omitempty"`
	Name   string `json:"name,omitempty"`
	Redo   bool   `json:"redo,omitempty"` // take back the last undo instead
	DryRun bool   `json:"dry_run,omitempty"`
	Force  bool   `json:"force,omitempty"` // though the same lines have changed since, or the branch
}

// Synced says what a sync or an undo did, or would do.
type Synced struct {
	Sandbox string       `json:"sandbox"`
	Folder  string       `json:"folder"`
	Files   []SyncedFile `json:"files"`    // changed on the host, and then the conflicts
	ToGuest []SyncedFile `json:"to_guest"` // changed in the guest
	Held    []HeldFile   `json:"held,omitempty"`
	Fetched []FetchedRef `json:"fetched,omitempty"`
	// Notes tell a person of Held, of Fetched, and of whatever else there is to know.
	Notes []string `json:"notes,omitempty"`
	// Refusal is why a dry run would not go through.
	Refusal string `json:"refusal,omitempty"`
}

// A SyncedFile has the status A, M or D, or C for a conflict.
type SyncedFile struct {
	Status string `json:"status"`
	Path   string `json:"path"`
}

// A HeldFile is a path whose changes a sync never brings to the host.
type HeldFile struct {
	Path string `json:"path"`
	Why  string `json:"why"`
}

// A FetchedRef follows a branch of the guest's, in a repository of the host's.
type FetchedRef struct {
	Repository string `json:"repository"` // relative to the folder, which is "."
	Ref        string `json:"ref"`
	Commit     string `json:"commit"`
	Ahead      bool   `json:"ahead"` // it descends from the host's HEAD
}

// Close is the body of POST /sandboxes/{id}/close. From is as in Sync.
type Close struct {
	Force bool   `json:"force,omitempty"` // sync by force, and give up what no sync brings back
	From  string `json:"from,omitempty"`
}

// Closed has the last sync, if closing made one.
type Closed struct {
	OK      bool     `json:"ok"`
	Synced  *Synced  `json:"synced,omitempty"`
	Removal *Removal `json:"removal,omitempty"` // if closing removed it
}
