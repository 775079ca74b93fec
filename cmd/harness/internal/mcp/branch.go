package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

type branchInput struct {
	target
	Name string `json:"name" jsonschema:"of the branch, such as main"`
	Ref  string `json:"ref,omitempty" jsonschema:"a fork's name for its state as it is now, which is committed first; or a branch, a commit's ID or NAME@REF; HEAD if left out"`
}

func (s *server) branch(ctx context.Context, in branchInput) ([]sdk.Content, error) {
	box, err := s.findAt(ctx, in.target, &in.Name, &in.Ref)
	if err != nil {
		return nil, err
	}
	if in.Name == "" {
		return nil, fs.Errorf(syscall.EINVAL, "name is empty")
	}
	before, err := s.Daemon.Branches(ctx, box.ID)
	if err != nil {
		return nil, err
	}
	ref, notes, err := s.settle(ctx, box, in.Ref, before)
	if err != nil {
		return nil, err
	}
	moved, err := s.Daemon.MakeBranch(ctx, box.ID, wire.NewBranch{Name: in.Name, Ref: ref, Force: true})
	if err != nil {
		return nil, err
	}
	line := fmt.Sprintf("Branch %s is at %.12s.", moved.Name, moved.SnapshotID)
	if at := slices.IndexFunc(before, isBranch(in.Name)); at >= 0 {
		line += fmt.Sprintf(" It was at %.12s.", before[at].SnapshotID)
	}
	if moved.Current && ref == "" {
		line += " It is the current one and you gave no ref, so nothing has changed."
	} else if moved.Current {
		line += " It is the current one, so the sandbox is now in that state; a checkout of - undoes that."
	}
	return sayLines(append([]string{line}, notes...), ""), nil
}

func isBranch(name string) func(wire.Branch) bool {
	return func(b wire.Branch) bool { return b.Name == name }
}

// settle turns a sandbox's name into a new commit of it, as merge does, and leaves any other ref as it is.
func (s *server) settle(ctx context.Context, box wire.Sandbox, ref string, branches []wire.Branch) (settled string, notes []string, err error) {
	name, rest, _ := strings.Cut(ref, "@")
	if name == "" || ref == "HEAD" || name == box.Name && !strings.HasSuffix(ref, "@") {
		return ref, nil, nil
	}
	if rest != "" {
		return ref, []string{fmt.Sprintf("What %s has not committed is left out; the ref %[1]s@ takes that too.", name)}, nil
	}
	other, missing := s.lookUp(ctx, name)
	switch {
	case missing != nil || other.Name != name:
		return ref, nil, nil
	case slices.ContainsFunc(branches, isBranch(ref)):
		return "", nil, fs.Errorf(syscall.EINVAL, "%s is both a branch and a sandbox; write %s@%[1]s for the branch, or %[1]s@ for the sandbox", name, box.Name)
	case !s.chose("commit"):
		return "", nil, fs.Errorf(syscall.EPERM, "that would commit %s, and commit is not on offer; give the ref %[1]s@HEAD", name)
	}
	commit, err := s.Daemon.Commit(ctx, other.ID, wire.Commit{Message: "the state of " + name})
	return name + "@" + commit.ID, []string{"That is a new commit of " + name + "."}, err
}
