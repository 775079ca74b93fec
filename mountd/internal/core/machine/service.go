package machine

import "time"

// A Service is the server of a running template. It is started after every boot.
type Service struct {
	Start string `json:"start"` // a script
	// Ready is a script that succeeds once the server answers. It may be empty.
	Ready    string        `json:"ready,omitempty"`
	Patience time.Duration `json:"patience"` // for Ready
	// These are the image's, whatever a sandbox has chosen for its other jobs.
	Dir  string `json:"dir"`
	User string `json:"user"`
}
