package wire

import "time"

// Stats say what a sandbox takes of its host. GET /sandboxes/{id}/stats answers
// with them, and GET /stats with an array, by name. Sizes are in bytes, and the
// totals begin anew with each daemon.
type Stats struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	State string    `json:"state"`
	Time  time.Time `json:"time"`

	CPUs       int     `json:"cpus"`
	CPUSeconds float64 `json:"cpu_seconds"`
	CPUPercent float64 `json:"cpu_percent"` // since an earlier look; 100 is one whole processor

	Memory       int64 `json:"memory"`        // that it was given
	MemoryUsed   int64 `json:"memory_used"`   // of the host's; a VM's includes its VMM's own
	MemoryShared int64 `json:"memory_shared"` // the part of that which forks may share

	Disk        int64 `json:"disk"`         // that it was given
	DiskUsed    int64 `json:"disk_used"`    // by its filesystem's own account
	DiskWritten int64 `json:"disk_written"` // of the host's, for what is in no commit

	Received int64 `json:"received"`
	Sent     int64 `json:"sent"`
}
