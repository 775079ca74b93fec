package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func historyRows() []Operation {
	return []Operation{
		row(Commit{}, Writing).within((*call).checkCommitQuota),
		row(Commits{}, Reading),
		row(Resolve{}, Reading),
		row(Branches{}, Reading),
		row(Branch{}, Reading),
		row(MakeBranch{}, Writing),
		row(DeleteBranch{}, Writing),
		row(Checkout{}, Writing),
	}
}

func describeCommit(s *sandbox.Sandbox, commit *sandbox.Commit) wire.Snapshot {
	described := wire.Snapshot{ID: commit.ID.String(), Message: commit.Message, CreatedAt: commit.Time.UTC(),
		Automatic: s.Automatic(commit.ID), Unfrozen: commit.Unfrozen(), DiskOnly: commit.DiskOnly()}
	// A damaged ancestor must not hide the commits after it.
	if parent, _ := s.Before(commit); parent != nil {
		described.Parent = parent.ID.String()
	}
	return described
}

// Commit saves the machine, and advances the branch.
type Commit struct {
	On
	wire.Commit
}

const maxMessage = 64 << 10

func (r Commit) run(c *call) (wire.Snapshot, error) {
	if len(r.Message) > maxMessage || strings.Contains(r.Message, "\x00") {
		return wire.Snapshot{}, fs.Errorf(syscall.EINVAL, "message may have up to %s, and no NUL byte", sandbox.FormatSize(maxMessage))
	}
	// Its own guest may commit, as that is part of the work that is thrown away.
	if c.sandbox.Throwaway() && (!c.caller.IsGuest() || c.caller.ID != c.sandbox.ID()) {
		return wire.Snapshot{}, c.sandbox.ErrThrowaway()
	}
	return spend(c, historyQuota, c.checkCommitQuota, func() (wire.Snapshot, error) {
		commit, err := c.sandbox.Commit(c.ctx, sandbox.CommitOptions{Message: r.Message, IfHead: r.IfHead})
		if err != nil {
			return wire.Snapshot{}, Blame("if_head", err)
		}
		described := describeCommit(c.sandbox, commit)
		if c.sandbox.Info().Branch == "" {
			described.Note = "this commit is on no branch, so push leaves it behind, and prune drops it once head has moved; checkout -b NAME gives it one"
		}
		return described, nil
	})
}

// Commits lists a ref's history or, with none, all commits, newest first.
type Commits struct {
	On
	Ref string `json:"ref,omitempty"`
}

func (r Commits) run(c *call) ([]wire.Snapshot, error) {
	owner, commits := c.sandbox, c.sandbox.Commits()
	if r.Ref != "" {
		var tip *sandbox.Commit
		var err error
		if owner, tip, err = c.locate(r.Ref); err != nil {
			return nil, Blame("ref", err)
		}
		if commits, err = owner.Log(tip.ID); err != nil {
			return nil, err
		}
	}
	return describeAll(c.readable(owner, commits), func(commit *sandbox.Commit) wire.Snapshot { return describeCommit(owner, commit) }), nil
}

// Resolve describes the commit that a ref names.
type Resolve struct {
	On
	Ref string `json:"snapshot_id"`
}

func (r Resolve) run(c *call) (wire.Snapshot, error) {
	owner, commit, err := c.resolve(r.Ref)
	if err != nil {
		return wire.Snapshot{}, err
	}
	return describeCommit(owner, commit), nil
}

// Branches lists them by name.
type Branches struct{ On }

func (Branches) run(c *call) ([]wire.Branch, error) {
	current := c.sandbox.Info().Branch
	return describeAll(c.branches(), func(b sandbox.Branch) wire.Branch {
		return wire.Branch{Name: b.Name, SnapshotID: b.ID.String(), Current: b.Name == current}
	}), nil
}

// Branch describes one.
type Branch struct {
	On
	Name string `json:"name"`
}

func (r Branch) run(c *call) (wire.Branch, error) {
	branch := c.describeBranch(r.Name)
	if !slices.ContainsFunc(c.branches(), func(b sandbox.Branch) bool { return b.Name == r.Name }) {
		return wire.Branch{}, fs.Errorf(syscall.ENOENT, "%s has no branch %.80q; look among its branches, or in its reflog", c.sandbox.Name(), r.Name)
	}
	return branch, nil
}

func (c *call) describeBranch(name string) wire.Branch {
	return wire.Branch{Name: name, SnapshotID: idText(c.sandbox.Tip(name)), Current: name == c.sandbox.Info().Branch}
}

// MakeBranch makes a branch, moves one, or switches to a new one.
type MakeBranch struct {
	On
	wire.NewBranch
}

func (r MakeBranch) run(c *call) (wire.Branch, error) {
	if r.Name == "" {
		return wire.Branch{}, errMissing("name")
	}
	ref, err := c.checkRef(r.Ref)
	if err != nil {
		return wire.Branch{}, err
	}
	check := func() error { return cmp.Or(c.checkBranchQuota(), c.checkBorrowQuota(ref)) }
	return spend(c, historyQuota, check, func() (wire.Branch, error) {
		err := c.serving(func(ctx context.Context) error {
			return c.sandbox.Branch(ctx, r.Name, sandbox.BranchOptions{Ref: ref, Force: r.Force, Switch: r.Switch})
		})
		return c.describeBranch(r.Name), err
	})
}

// DeleteBranch deletes a branch, and leaves its commits.
type DeleteBranch struct {
	On
	Name string `json:"name"`
}

func (r DeleteBranch) run(c *call) (wire.Done, error) {
	return done(c.sandbox.DeleteBranch(c.ctx, r.Name))
}

// Checkout puts the machine back at a commit.
type Checkout struct {
	On
	wire.Checkout
}

func (r Checkout) run(c *call) (wire.Sandbox, error) {
	if r.Target == "" {
		return wire.Sandbox{}, errMissing("target")
	}
	target, err := c.checkRef(r.Target)
	if err != nil {
		return wire.Sandbox{}, err
	}
	return spend(c, historyQuota, func() error { return c.checkBorrowQuota(target) }, func() (wire.Sandbox, error) {
		before := c.size()
		err := c.serving(func(ctx context.Context) error {
			return c.sandbox.Checkout(ctx, target, sandbox.CheckoutOptions{Force: r.Force, Boot: r.Boot})
		})
		c.noteSize(before)
		return c.withNotes(c.after(err))
	})
}
