package ops

import (
	"cmp"

	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/patch"
	"harness/mountd/wire"
)

func diffRows() []Operation { return []Operation{row(Diff{}, Reading)} }

// Diff lists the files that differ between two disks.
type Diff struct {
	On
	From  string `json:"from,omitempty"` // a ref; empty for head
	To    string `json:"to,omitempty"`   // a ref; empty for the live disk
	Patch bool   `json:"patch,omitempty"`
}

func (r Diff) run(c *call) (wire.Diff, error) {
	from, err := c.openDisk(cmp.Or(r.From, "HEAD"))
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
	picked, err := diff.Compare(c.ctx, from.Root, to.Root, changes, diff.Options{Patch: r.Patch})
	return wire.Diff{Changes: describeAll(picked, func(file diff.Change) wire.FileChange {
		return wire.FileChange{Status: string(file.Kind), Path: patch.Quote(file.Path), Patch: file.Patch}
	})}, err
}

func (c *call) openCommitOrLiveDisk(ref string) (Disk, error) {
	if ref != "" {
		return c.openDisk(ref)
	}
	commit, release, err := c.sandbox.PeekDisk(c.ctx)
	if err != nil {
		return Disk{}, err
	}
	return c.readDisk(commit, release)
}
