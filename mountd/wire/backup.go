package wire

// Backup asks for a copy of the daemon's home.
type Backup struct {
	Dir   string `json:"dir"`             // an absolute path on the daemon's host
	Force bool   `json:"force,omitempty"` // replace a backup that was opened as a home, or written by another copy
}

// BackedUp says what a backup holds.
type BackedUp struct {
	Dir    string `json:"dir"`
	Size   int64  `json:"size"`   // bytes in all
	Copied int64  `json:"copied"` // of those, what had changed
}
