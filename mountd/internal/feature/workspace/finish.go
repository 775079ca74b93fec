package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace/mirror"
)

// busyFile is in a sandbox's folder while a sync may write to its guest. It is
// not empty if that sync is forced.
const busyFile = "sync-busy"

// whileBusy does not wait for the disk: without the note, there is at worst a conflict.
func whileBusy(s sandbox.Handle, options mirror.Options, sync func()) error {
	if options.DryRun {
		sync()
		return nil
	}
	name, forced := filepath.Join(s.Dir(), busyFile), []byte(nil)
	if options.Force {
		forced = []byte("forced")
	}
	if err := os.WriteFile(name, forced, 0o600); err != nil {
		return err
	}
	sync()
	return os.Remove(name)
}

// finishKilled completes the guest's half of a sync that was killed, before any
// command runs there. Later it could not be told whether an edit in the guest
// started from a file's old content or from its new.
func (v *Service) finishKilled(s *sandbox.Sandbox) {
	forced, _ := readOwn(s, busyFile)
	if forced == nil {
		return
	}
	s.Backlog.AddCommand(func(ctx context.Context) {
		r, err := v.Sync(ctx, s, mirror.Options{InOnly: true, Force: len(forced) > 0})
		s.Tell(sandbox.Happening{Action: "automatic-sync", Err: err, Facts: sandbox.Facts{"in": "true", "folder": r.Folder,
			"to_guest": strconv.Itoa(len(r.Guest)), "conflicts": strconv.Itoa(len(r.Conflicts))}})
		if err != nil {
			v.host.Log.Warn("finishing a sync that was killed failed", "sandbox", s.Name(), "error", err)
		}
	})
}
