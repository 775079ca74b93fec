package ops

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/internal/feature/workspace/mirror"
	"harness/mountd/internal/feature/workspace/repo"
	"harness/mountd/wire"
)

func syncRows() []Operation {
	return []Operation{
		row(Sync{}, Administering),
		row(LastSync{}, Administering),
		row(UndoSync{}, Administering),
		row(Close{}, Administering),
	}
}

// Sync gives the host's folder and the guest's workspace each other's changes.
type Sync struct {
	On
	wire.Sync
	// Strict makes a conflict an error, for a caller who gets no list.
	Strict bool `json:"strict,omitempty"`
}

func (r Sync) run(c *call) (wire.Synced, error) {
	options := mirror.Options{DryRun: r.DryRun, InOnly: r.In, Force: r.Force}
	switch {
	case r.Ours && r.Theirs:
		return wire.Synced{}, fs.Errorf(syscall.EINVAL, "give ours to keep the host's files, or theirs to keep the guest's, but not both")
	case r.Ours:
		options.Winner = mirror.HostSide
	case r.Theirs:
		options.Winner = mirror.GuestSide
	case len(r.Paths) > 0:
		return wire.Synced{}, fs.Errorf(syscall.EINVAL, "paths say only which conflicts to settle, and a sync takes all files; give ours or theirs too")
	}
	for _, name := range r.Paths {
		if name = strings.TrimPrefix(name, "/workspace/"); !filepath.IsLocal(name) {
			return wire.Synced{}, fs.Errorf(syscall.EINVAL, "%.200q is not a path in the workspace; give it as sync lists it", name)
		}
		options.Paths = append(options.Paths, filepath.Clean(name))
	}
	if err := c.features.Workspace.CheckPlace(c.sandbox, r.From); err != nil {
		return wire.Synced{}, err
	}
	report, err := c.features.Workspace.Sync(c.unhurried(), c.sandbox, options)
	return describeSync(report), strictly(r.Strict, report, err)
}

func strictly(strict bool, report workspace.Report, err error) error {
	switch {
	case err != nil || !strict:
		return err
	case report.Refusal != nil:
		return report.Refusal
	}
	return report.ConflictError()
}

// LastSync repeats the answer to the sandbox's last sync or undo. Before the
// first it has the notes of create, and after a restart of the daemon nothing.
type LastSync struct{ On }

func (LastSync) run(c *call) (wire.Synced, error) {
	return describeSync(c.features.Workspace.LastReport(c.sandbox)), nil
}

// UndoSync puts back what a sync replaced or deleted on the host.
type UndoSync struct {
	Global
	wire.UndoSync
	Strict bool `json:"strict,omitempty"` // as in Sync
}

func (r UndoSync) run(c *call) (wire.Synced, error) {
	if r.Folder != "" && !filepath.IsAbs(r.Folder) {
		return wire.Synced{}, fs.Errorf(syscall.EINVAL, "the folder %.200q is relative, and the daemon does not know to what; give an absolute path", r.Folder)
	}
	report, err := c.features.Workspace.Undo(c.unhurried(),
		mirror.Undo{Folder: filepath.Clean(r.Folder), Sandbox: r.Name, Redo: r.Redo, DryRun: r.DryRun, Force: r.Force})
	return describeSync(report), strictly(r.Strict, report, err)
}

// Close stops a sandbox or, under persist=workspace, syncs and removes it.
type Close struct {
	On
	wire.Close
}

func (r Close) run(c *call) (wire.Closed, error) {
	if c.sandbox.Info().Settings.Disposable {
		if err := c.features.Workspace.CheckPlace(c.sandbox, r.From); err != nil {
			return wire.Closed{}, err
		}
	}
	report, removal, err := c.features.Workspace.Close(c.unhurried(), c.sandbox, r.Force)
	closed := wire.Closed{OK: err == nil}
	if report.Folder != "" {
		closed.Synced = new(describeSync(report))
	}
	if described, err := c.describeRemoval(removal, err); err == nil && removal.Removed.ID != "" {
		closed.Removal = &described
	}
	return closed, err
}

func describeSync(r workspace.Report) wire.Synced {
	files := func(changes []mirror.Change) []wire.SyncedFile {
		all := []wire.SyncedFile{}
		for _, change := range changes {
			all = append(all, wire.SyncedFile{Status: string(rune(change.Kind)), Path: change.Path})
		}
		return all
	}
	synced := wire.Synced{Sandbox: r.Sandbox, Folder: r.Folder, Files: files(r.Host), ToGuest: files(r.Guest)}
	for _, path := range r.Conflicts {
		synced.Files = append(synced.Files, wire.SyncedFile{Status: "C", Path: path})
	}
	for _, held := range r.Held {
		synced.Held = append(synced.Held, wire.HeldFile(held))
		synced.Notes = append(synced.Notes, fmt.Sprintf("the guest's change to %q is held back, as %s", held.Path, held.Why))
	}
	for _, moved := range r.Fetched {
		synced.Fetched = append(synced.Fetched, wire.FetchedRef{Repository: moved.Dir, Ref: moved.Ref, Commit: moved.New, Ahead: moved.Ahead})
		synced.Notes = append(synced.Notes, describeFetch(moved, r.DryRun))
	}
	synced.Notes = append(synced.Notes, r.Notes...)
	if r.Refusal != nil {
		synced.Refusal = r.Refusal.Error()
	}
	return synced
}

func describeFetch(moved repo.Moved, dryRun bool) string {
	name := shellquote.Join(strings.TrimPrefix(moved.Ref, "refs/remotes/"))
	note := fmt.Sprintf("fetched %.12s to %s", moved.New, name)
	if dryRun {
		note = fmt.Sprintf("would fetch %.12s to %s", moved.New, name)
	}
	if moved.Dir != "." {
		note += fmt.Sprintf(", in %q", moved.Dir)
	}
	if moved.Ahead {
		note += ", ahead of your HEAD"
	} else {
		note += ", which lacks some of your commits"
	}
	if len(moved.Kept) > 0 && !dryRun {
		note += "; what it replaced is at " + shellquote.Join(moved.Kept...)
	}
	return note
}
