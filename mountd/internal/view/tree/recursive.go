package tree

import (
	"context"
	"maps"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A deed is something that a process has done in a folder.
type deed struct {
	process int
	folder  string
	what    string
}

// deeds tell rm -r of a sandbox from the deletion of one file, which looks the
// same to the kernel. It can never succeed, so it must not destroy anything on its way.
type deeds struct {
	mu    sync.Mutex
	times map[deed]time.Time
}

const deedMemory = time.Minute

func (d *deeds) note(ctx context.Context, folder, what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.times == nil {
		d.times = map[deed]time.Time{}
	}
	maps.DeleteFunc(d.times, func(_ deed, at time.Time) bool { return time.Since(at) > deedMemory })
	d.times[deed{fs.Process(ctx), folder, what}] = time.Now()
}

// count returns how many different things the caller has lately done in a folder.
func (d *deeds) count(ctx context.Context, folder string) (count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	process := -1
	for each, at := range d.times {
		if each.folder != folder || time.Since(at) > deedMemory {
			continue
		}
		if process < 0 {
			process = fs.Process(ctx) // which takes a read of /proc
		}
		if each.process == process {
			count++
		}
	}
	return count
}

// A watchedFolder notes who tries to delete the files of a sandbox, a job or a session.
type watchedFolder struct {
	controlDir
	t *tree
}

func (d watchedFolder) Remove(ctx context.Context, name string, dir bool) error {
	if d.child(name) != nil {
		d.t.deeds.note(ctx, d.key, name)
	}
	return d.controlDir.Remove(ctx, name, dir)
}

// checkNotDeleting keeps out of fs/ a process that has tried to delete several of
// the files listed before it. An editor may try one.
func (t *tree) checkNotDeleting(ctx context.Context, s *sandbox.Sandbox) error {
	if t.deeds.count(ctx, s.ID()) < 2 {
		return nil
	}
	return report(s, "rm -r", fs.Errorf(syscall.EPERM, "that does not remove a sandbox, so it was kept out of fs/; use rmdir %s", s.Name()))
}

// checkNotEmptying keeps a job or a session from a process that has tried to delete
// its files. GNU's rm gives up on such a folder, but busybox's and others go on to rmdir it.
func (t *tree) checkNotEmptying(ctx context.Context, folder string) error {
	// Callers that can't be told apart would be refused the rmdir that follows a failed rm -r.
	if t.deeds.count(ctx, folder) < 2 || fs.Process(ctx) == 0 {
		return nil
	}
	return fs.Errorf(syscall.EPERM, "rm -r removes no job and no session; use rmdir")
}
