package ops

import (
	"cmp"
	"syscall"

	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/feature/merge"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/internal/patch"
	"harness/mountd/wire"
)

func mergeRows() []Operation { return []Operation{row(Merge{}, Writing)} }

// Merge brings the file changes of a commit, or of a sandbox's live disk, into the live disk.
type Merge struct {
	On
	wire.Merge
	// Strict makes a conflict an error, for a caller who gets no list.
	Strict bool `json:"strict,omitempty"`
}

func (r Merge) run(c *call) (wire.Merged, error) {
	request, err := r.decide(c)
	if err != nil {
		return wire.Merged{}, err
	}
	result, err := c.features.Merges.Merge(c.ctx, request)
	if err != nil {
		return wire.Merged{}, err
	}
	// A merge brings owners, which must not take the workspace from its user.
	if !r.DryRun && len(result.Changes) > 0 && userOf(request) != c.sandbox.Info().Shape.User {
		err = workspace.HandOver(c.unhurried(), c.sandbox, true)
	}
	merged := describeMerge(result)
	if r.Strict && err == nil {
		err = merged.Err()
	}
	return merged, err
}

// userOf returns the user of the side that is merged in.
func userOf(request merge.Request) string {
	if request.Commit != nil {
		return request.Commit.Shape().User
	}
	return request.From.Info().Shape.User
}

func (r Merge) decide(c *call) (request merge.Request, err error) {
	request = merge.Request{Into: c.sandbox, Label: r.Ref, Readable: c.readableCommits(), Options: merge.Options{Selection: c.selection(r.Paths), DryRun: r.DryRun}}
	switch {
	case r.Ref == "":
		return request, errMissing("ref")
	case len(r.Ref) > maxMessage/2:
		return request, fs.Errorf(syscall.EINVAL, "%.80q… is too long for a ref", r.Ref)
	case r.Ours && r.Theirs:
		return request, fs.Errorf(syscall.EINVAL, "give either ours or theirs")
	case r.Ours:
		request.Settle = merge.Ours
	case r.Theirs:
		request.Settle = merge.Theirs
	}
	if other := c.sandboxNamed(r.Ref); other != nil && other != c.sandbox && !c.sandbox.Tip(r.Ref).IsZero() {
		return request, fs.Errorf(syscall.EINVAL, "%s is both a branch and a sandbox; say %s@%[1]s for the branch, or %[1]s@ for the sandbox", r.Ref, c.sandbox.Name())
	}
	if request.From, request.Commit, err = c.resolveOrLive(r.Ref); err != nil {
		return request, Blame("ref", err)
	}
	if c.caller.IsGuest() {
		request.Guest = c.caller.ID
	}
	if r.DryRun {
		return request, nil
	}
	// A live disk is committed too. Whoever may write here may write to all that they see.
	if request.Commit == nil {
		source := *c
		source.sandbox = request.From
		err = source.checkCommitQuota()
	}
	return request, cmp.Or(c.checkCommitQuota(), err)
}

func describeMerge(result merge.Result) wire.Merged {
	return wire.Merged{
		Changes: describeAll(result.Changes, func(change ext4.Change) wire.FileChange {
			return wire.FileChange{Status: string(change.Kind), Path: patch.Quote(change.Path)}
		}),
		Conflicts: describeAll(result.Conflicts, func(conflict merge.Conflict) wire.Conflict {
			return wire.Conflict{Path: patch.Quote(conflict.Path), Reason: conflict.Reason}
		}),
		LeftOut:   describeAll(result.LeftOut, patch.Quote),
		Paths:     describeAll(result.Paths, patch.Quote),
		Elsewhere: describeAll(result.Elsewhere, patch.Quote),
		Before:    idText(result.Before),
		Source:    idText(result.Theirs),
		Bases:     describeAll(result.Bases, idText),
	}
}
