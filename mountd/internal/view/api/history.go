package api

import (
	"cmp"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

func describeSnapshot(s *sandbox.Sandbox, commit *sandbox.Commit) wire.Snapshot {
	described := wire.Snapshot{ID: commit.ID.String(), Message: commit.Message, CreatedAt: commit.Time.UTC(),
		Automatic: s.Automatic(commit.ID), Unfrozen: commit.Unfrozen(), DiskOnly: commit.DiskOnly()}
	// A damaged ancestor must not hide the commits after it.
	if parent, _ := s.Before(commit); parent != nil {
		described.Parent = parent.ID.String()
	}
	return described
}

func createSnapshot(q *request, body wire.Commit) (wire.Snapshot, error) {
	if len(body.Message) > ctl.MaxLine || strings.Contains(body.Message, "\x00") {
		return wire.Snapshot{}, fs.Errorf(syscall.EINVAL, "message may have up to %s, and no NUL byte", sandbox.FormatSize(ctl.MaxLine))
	}
	if err := q.checkCommitQuota(); err != nil {
		return wire.Snapshot{}, err
	}
	commit, err := q.sandbox.Commit(q.context(), sandbox.CommitOptions{Message: body.Message, IfHead: body.IfHead})
	if err != nil {
		return wire.Snapshot{}, blame("if_head", err)
	}
	return describeSnapshot(q.sandbox, commit), nil
}

func listSnapshots(q *request) ([]wire.Snapshot, error) {
	owner, commits := q.sandbox, q.sandbox.Commits()
	if ref := q.r.URL.Query().Get("ref"); ref != "" {
		var tip *sandbox.Commit
		var err error
		if owner, tip, err = q.sandbox.Resolve(ref); err != nil {
			return nil, blame("ref", err)
		}
		if commits, err = owner.Log(tip.ID); err != nil {
			return nil, err
		}
	}
	return describeAll(commits, func(commit *sandbox.Commit) wire.Snapshot { return describeSnapshot(owner, commit) }), nil
}

func getSnapshot(q *request) (wire.Snapshot, error) {
	ref, err := q.checkRef(q.r.PathValue("snapshot_id"))
	if err != nil {
		return wire.Snapshot{}, err
	}
	owner, commit, err := q.sandbox.Resolve(ref)
	if err != nil {
		return wire.Snapshot{}, err
	}
	return describeSnapshot(owner, commit), nil
}

func deleteSnapshot(q *request) (wire.Done, error) {
	ref, err := q.checkRef(q.r.PathValue("snapshot_id"))
	if err == nil {
		err = q.sandbox.Drop(q.context(), ref)
	}
	return wire.Done{OK: true}, err
}

func listBranches(q *request) ([]wire.Branch, error) {
	current := q.sandbox.Info().Branch
	return describeAll(q.sandbox.Branches(), func(b sandbox.Branch) wire.Branch {
		return wire.Branch{Name: b.Name, SnapshotID: b.ID.String(), Current: b.Name == current}
	}), nil
}

func getBranch(q *request) (wire.Branch, error) {
	return describeBranch(q.sandbox, q.r.PathValue("name"))
}

func describeBranch(s *sandbox.Sandbox, name string) (wire.Branch, error) {
	tip := s.Tip(name)
	if tip.IsZero() {
		return wire.Branch{}, fs.Errorf(syscall.ENOENT, "%s has no branch %.80q; branches/ lists them", s.Name(), name)
	}
	return wire.Branch{Name: name, SnapshotID: tip.String(), Current: name == s.Info().Branch}, nil
}

func createBranch(q *request, body wire.NewBranch) (wire.Branch, error) {
	if body.Name == "" {
		return wire.Branch{}, errMissing("name")
	}
	ref, err := q.checkRef(body.Ref)
	if err = cmp.Or(err, q.checkBranchQuota(), q.checkBorrowQuota(ref)); err == nil {
		err = q.sandbox.Branch(q.context(), body.Name, sandbox.BranchOptions{Ref: ref, Force: body.Force, Switch: body.Switch})
	}
	if err != nil {
		return wire.Branch{}, blame("name or ref", err)
	}
	return describeBranch(q.sandbox, body.Name)
}

func deleteBranch(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.sandbox.DeleteBranch(q.context(), q.r.PathValue("name"))
}

func checkOut(q *request, body wire.Checkout) (wire.Sandbox, error) {
	if body.Target == "" {
		return wire.Sandbox{}, errMissing("target")
	}
	target, err := q.checkRef(body.Target)
	if err = cmp.Or(err, q.checkBorrowQuota(target)); err == nil {
		err = q.sandbox.Checkout(q.context(), target, sandbox.CheckoutOptions{Force: body.Force, Boot: body.Boot})
	}
	return describeSandbox(q.sandbox), blame("target", err)
}
