package wire

// A Remote is a bucket or a folder that history may be pushed to.
type Remote struct {
	Name    string `json:"name"`
	URL     string `json:"url"`
	Sent    int64  `json:"sent"`    // bytes, since the daemon started
	Fetched int64  `json:"fetched"` // likewise
	// Download is background or on-demand while clones lack chunks that it has.
	Download string `json:"download,omitempty"`
	Error    string `json:"error,omitempty"` // why that download fails
}

// AddRemote asks for a remote.
type AddRemote struct {
	Name  string `json:"name"`
	URL   string `json:"url"`
	Force bool   `json:"force,omitempty"` // the name may be taken
}

// Push asks to send a sandbox's branches.
type Push struct {
	Remote string `json:"remote,omitempty"` // REMOTE or REMOTE/NAME
	Force  bool   `json:"force,omitempty"`
	// OrGit has a request that names no remote push the sandbox's git clone, if it has one.
	OrGit bool `json:"or_git,omitempty"`
}

// Pull asks to bring a sandbox's branches up to a remote's.
type Pull struct {
	Remote string `json:"remote,omitempty"` // REMOTE or REMOTE/NAME
	Boot   bool   `json:"boot,omitempty"`
}

// Clone asks for a running sandbox from a remote.
type Clone struct {
	Source  string `json:"source"` // REMOTE/NAME
	Name    string `json:"name,omitempty"`
	Branch  string `json:"branch,omitempty"`
	Backend string `json:"backend,omitempty"`
	Net     string `json:"net,omitempty"`
	Boot    bool   `json:"boot,omitempty"`
	Lazy    bool   `json:"lazy,omitempty"`
}

// OperatorSnapshot asks to commit a sandbox and push it.
type OperatorSnapshot struct {
	Destination string `json:"destination"` // a configured remote, by name or URL
}

// OperatorSnapshotted says what was pushed, and where.
type OperatorSnapshotted struct {
	Success     bool   `json:"success"`
	SandboxID   string `json:"sandbox_id"`
	SnapshotID  string `json:"snapshot_id"`
	Destination string `json:"destination"` // REMOTE/NAME
}
