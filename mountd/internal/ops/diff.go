package ops

import (
	"cmp"
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/patch"
	"harness/mountd/wire"
)

func diffRows() []Operation { return []Operation{row(Diff{}, Reading)} }

// Diff lists the files that differ between two disks. Its fields are those of a wire.Comparison.
type Diff struct {
	On
	From      string   `json:"from,omitempty"`
	To        string   `json:"to,omitempty"`
	Paths     []string `json:"path,omitempty"`
	Workspace bool     `json:"workspace,omitempty"`
	Patch     bool     `json:"patch,omitempty"`
}

func (r Diff) run(c *call) (wire.Diff, error) {
	// Opening a live disk freezes its guest, so a wrong ref is refused first.
	if r.To != "" {
		if _, _, err := c.resolveOrLive(r.To); err != nil {
			return wire.Diff{}, Blame("to", err)
		}
	}
	from, err := c.openCommitOrLiveDisk(cmp.Or(r.From, "HEAD"))
	if err != nil {
		return wire.Diff{}, Blame("from", err)
	}
	defer from.Release()
	to, err := c.openCommitOrLiveDisk(r.To)
	if err != nil {
		return wire.Diff{}, Blame("to", err)
	}
	defer to.Release()
	changes, err := c.host.Changes(c.ctx, from.commit, to.commit)
	if err != nil {
		return wire.Diff{}, err
	}
	options := diff.Options{Selection: c.selection(r.Paths), Workspace: r.Workspace, Patch: r.Patch}
	// Only those who may sync learn anything of the host's folder.
	if c.sandbox.Info().Settings.Workspace != "" && c.caller.unlimited() {
		options.Rules = c.rulesOfSync
	}
	picked, err := diff.Compare(c.ctx, from.Root, to.Root, changes, options)
	if err != nil {
		return wire.Diff{}, err
	}
	return wire.Diff{Changes: describeAll(picked, func(file diff.Change) wire.FileChange {
		return wire.FileChange{Status: string(file.Kind), Path: patch.Quote(file.Path), Patch: file.Patch}
	})}, nil
}

func (c *call) selection(paths []string) diff.Selection {
	return diff.Selection{Paths: paths, Dir: c.sandbox.Info().Shape.StartDir()}
}

// rulesOfSync keep out of a patch what a sync would not bring, whatever the guest
// has done to its rule files. A patch is also the way out when the folder is gone.
func (c *call) rulesOfSync(ctx context.Context, workspace fs.Dir) (diff.Filter, func(), error) {
	filter, release, err := c.features.Workspace.Filter(ctx, c.sandbox, workspace)
	if fs.Errno(err) == syscall.ENOENT {
		return diff.OwnRules(ctx, workspace)
	}
	return filter, release, err
}

// resolveOrLive is resolve that also takes NAME or NAME@ for a sandbox's live disk, and
// then returns no commit. A branch of that name comes first, and the start of an ID last.
func (c *call) resolveOrLive(ref string) (*sandbox.Sandbox, *sandbox.Commit, error) {
	if name, ok := strings.CutSuffix(ref, "@"); ok && name != "" {
		s, err := c.find(On{Sandbox: name})
		return s, nil, err
	}
	if s := c.sandboxNamed(ref); s != nil && c.sandbox.Tip(ref).IsZero() && !strings.EqualFold(ref, "HEAD") {
		return s, nil, nil
	}
	owner, commit, err := c.resolve(ref)
	if fs.Errno(err) == syscall.ENOENT && !strings.ContainsAny(ref, "@~") {
		err = fs.Errorf(syscall.ENOENT, "there is no sandbox %.80q, and %w", ref, err)
	}
	return owner, commit, err
}

// sandboxNamed returns nil if the caller sees none.
func (c *call) sandboxNamed(name string) *sandbox.Sandbox {
	s, err := c.find(On{Sandbox: name})
	if err != nil {
		return nil
	}
	return s
}

// openCommitOrLiveDisk takes an empty ref for the request's own sandbox.
func (c *call) openCommitOrLiveDisk(ref string) (Disk, error) {
	owner := c.sandbox
	if ref != "" {
		var commit *sandbox.Commit
		var err error
		if owner, commit, err = c.resolveOrLive(ref); err != nil {
			return Disk{}, err
		}
		if commit != nil {
			return c.openDiskOf(commit)
		}
	}
	commit, release, err := owner.PeekDisk(c.ctx)
	if err != nil {
		return Disk{}, err
	}
	return c.readDisk(commit, release)
}
