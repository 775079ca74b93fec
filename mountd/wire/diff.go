package wire

// A Diff is the files that differ between two disks, by path.
type Diff struct {
	Changes []FileChange `json:"changes"`
}

// A FileChange is one path of a Diff.
type FileChange struct {
	Status string `json:"status"` // A, M or D
	// Path is absolute. One that is not printable UTF-8 is in double quotes,
	// with C's escapes.
	Path string `json:"path"`
	// Patch, if asked for, is a unified diff after lines that say what it cannot show.
	Patch string `json:"patch,omitempty"`
}
