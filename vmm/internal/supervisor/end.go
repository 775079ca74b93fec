package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// stuckAfter is how long killed processes get before their shares are cut.
const stuckAfter = 500 * time.Millisecond

// end leaves only mounts, which go with this process.
func (s *supervisor) end() {
	_ = unix.Kill(-1, unix.SIGKILL) // there may be nobody
	for !eventually(stuckAfter, childless) {
		if s.initPID != 0 {
			abortShares()
		}
	}
	if s.cgroups != nil {
		s.cgroups.remove()
	}
}

func childless() bool {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
	}
}

// abortShares frees an init that was killed while it waited for its own FUSE
// server. Such a wait ends at no signal, and keeps the server's device open.
func abortShares() {
	threads, _ := filepath.Glob("/proc/[0-9]*/task/[0-9]*") // the pattern is well formed
	for _, thread := range threads {
		if strings.HasPrefix(thread, "/proc/1/") {
			continue
		}
		// While this is open the mounts stay, so no other gets their numbers.
		namespace, err := os.Open(thread + "/ns/mnt")
		if err != nil {
			continue
		}
		mounts, _ := os.ReadFile(thread + "/mountinfo")
		for line := range strings.Lines(string(mounts)) {
			if strings.Contains(line, " - fuse.share ") {
				connection := strings.TrimPrefix(strings.Fields(line)[2], "0:")
				_ = os.WriteFile(filepath.Join(fuseControl, connection, "abort"), []byte("1"), 0)
			}
		}
		_ = namespace.Close()
	}
}

// eventually waits for something that is about to happen and sends no event.
func eventually(limit time.Duration, happened func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 100 * time.Microsecond; !happened(); pause = min(2*pause, 10*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
