package wire

// Git says what to clone into /workspace.
type Git struct {
	URL        string `json:"url"`
	Branch     string `json:"branch,omitempty"`
	Base       string `json:"base_branch,omitempty"` // where a new branch starts
	Depth      int    `json:"depth,omitempty"`
	Secret     string `json:"secret,omitempty"` // the name of the one that holds the token
	PushOnExit bool   `json:"push_on_exit,omitempty"`
}

// A Share is a folder of the host that the guest sees live.
type Share struct {
	Host     string `json:"host"`
	Guest    string `json:"guest"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Env      string `json:"env,omitempty"`
}

// Sync is the body of POST /sandboxes/{id}/sync.
type Sync struct {
	DryRun bool `json:"dry_run,omitempty"`
}

// Synced lists what a sync changed on the host, and what it left alone.
type Synced struct {
	Files []SyncedFile `json:"files"`
}

// A SyncedFile has the status A, M or D, or C for a conflict.
type SyncedFile struct {
	Status string `json:"status"`
	Path   string `json:"path"`
}
