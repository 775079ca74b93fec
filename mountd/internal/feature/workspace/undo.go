package workspace

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/workspace/mirror"
)

// Undo takes back the last sync to the folder around u.Folder or, if there is
// none, that of the sandbox u.Sandbox, which may have been removed since.
func (v *Service) Undo(ctx context.Context, u mirror.Undo) (Report, error) {
	if u.Folder = v.ledgers.FolderAround(u.Folder); u.Folder != "" {
		u.Sandbox = ""
	} else if u.Sandbox == "" {
		return Report{}, fs.Errorf(syscall.ENOENT, "no sync has written here; go to the project's folder, or name the sandbox")
	} else if u = v.withFolder(u); u.Folder == "" {
		return Report{}, fs.Errorf(syscall.ENOENT, "no sandbox %.80q has synced anything that can still be undone", u.Sandbox)
	}
	done, err := v.ledgers.Undo(ctx, u)
	if err != nil {
		return Report{}, err
	}
	if u.ID != "" {
		done.Sandbox = u.Sandbox
	}
	what := "sync"
	if u.Redo {
		what = "undo"
	}
	r := Report{Sandbox: done.Sandbox, Folder: u.Folder, Result: done.Result,
		Notes: []string{fmt.Sprintf("this takes back the %s of %s", what, done.Time.UTC().Format(time.RFC3339))}}
	if s, err := v.host.Get(r.Sandbox); err == nil && s.Info().Settings.Workspace == r.Folder {
		if !u.Redo {
			r.Notes = append(r.Notes, "the guest keeps these changes, and its next sync brings them again; a checkout takes them back there")
		}
		v.remember(s, r)
	}
	return r, nil
}

// withFolder finds the folder of u.Sandbox, which is an ID or a name.
func (v *Service) withFolder(u mirror.Undo) mirror.Undo {
	s, err := v.host.Find(u.Sandbox)
	if err != nil || s.Info().Settings.Workspace == "" {
		u.Folder = v.ledgers.LastFolder(u.Sandbox)
		return u
	}
	u.Sandbox, u.Folder = s.Name(), s.Info().Settings.Workspace
	if len(s.FormerNames()) > 0 {
		u.ID = s.ID()
	}
	return u
}
