package sandbox

import (
	"strings"
	"time"
)

// A Crash is the end of a machine that was not saved. The sandbox has lost its
// memory, its processes and what it had not synced to its disk. It says so until
// it is next checked out or stopped.
type Crash struct {
	At    time.Time `json:"at"` // when it was noticed
	Cause string    `json:"cause"`
}

// interruption is why the sandboxes that the store has as running have no machine.
func (h *Host) interruption() string {
	if h.FromBackup {
		return "this home was opened from a backup, which holds only the disk of a running sandbox"
	}
	return "the daemon or its host ended without saving the machine"
}

// noteCrash writes nothing to the store, as another change may be under way. The
// boot that follows stores it.
func (s *Sandbox) noteCrash(cause string) {
	const longest = 300 // it may end in a guest's last words
	if len(cause) > longest {
		cause = strings.ToValidUTF8(cause[:longest], "") + "…"
	}
	kind, _, _ := strings.Cut(cause, ": ") // the rest may be what the guest printed
	s.Tell(Happening{Action: "crash", Facts: Facts{"cause": kind, "lost": "memory and processes"}})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Crash = &Crash{At: time.Now(), Cause: cause}
}
