package wire

// A Comparison says which two disks to compare, and what of them.
type Comparison struct {
	// From and To are refs, or the names of sandboxes for their live disks.
	// From is head if it is empty, and To is the live disk.
	From  string   `json:"from,omitempty"`
	To    string   `json:"to,omitempty"`
	Paths []string `json:"paths,omitempty"`
	// Workspace keeps to the project, less its git folders and what it ignores.
	Workspace bool `json:"workspace,omitempty"`
	Patch     bool `json:"patch,omitempty"`
}

// A Diff is the files that differ between two disks, by path.
type Diff struct {
	Changes []FileChange `json:"changes"`
}

// A FileChange is one path of a Diff.
type FileChange struct {
	Status string `json:"status"` // A, M or D
	// Path is absolute or, in a diff of the workspace, relative to that. One that
	// is not printable UTF-8 is in double quotes, with C's escapes.
	Path string `json:"path"`
	// Patch, if asked for, is in git's format, after lines that say what that cannot show.
	Patch string `json:"patch,omitempty"`
}
