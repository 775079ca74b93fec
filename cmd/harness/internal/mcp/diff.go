package mcp

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

func (s *server) diffTools() []tool {
	return []tool{
		define(s, "diff", reads, "List the files that were added (A), modified (M) or deleted (D), or show a patch.", s.diff),
		define(s, "merge", changes, "Bring a fork's or a branch's file changes into a sandbox, three ways. It commits first, so a checkout of HEAD undoes it. "+
			"A file in conflict stays as it is. Git folders and ignored files are left out.", s.merge),
	}
}

// findWithSides is findAt for refs that may also name a sandbox, for its live disk.
func (s *server) findWithSides(ctx context.Context, t target, sides ...*string) (wire.Sandbox, error) {
	box, err := s.find(ctx, t)
	if err != nil {
		return box, err
	}
	for _, side := range sides {
		name, live := strings.CutSuffix(strings.TrimSpace(*side), "@")
		if live && name != "" {
			other, err := s.lookUp(ctx, name)
			if err != nil {
				return box, err
			}
			*side = other.ID + "@"
			continue
		}
		if err := s.checkRefs(ctx, side); err != nil {
			return box, err
		}
		// Left bare, the name of a sandbox that is not offered would reach it.
		if *side != "" && !strings.Contains(*side, "@") {
			if _, err := s.lookUp(ctx, *side); err != nil {
				*side = box.Name + "@" + *side
			}
		}
	}
	return box, nil
}

type diffInput struct {
	target
	From      string   `json:"from,omitempty" jsonschema:"a ref, or a sandbox's name for its files as they are now; HEAD if left out"`
	To        string   `json:"to,omitempty" jsonschema:"the same; this sandbox's files as they are now if left out"`
	Paths     []string `json:"paths,omitempty" jsonschema:"only these files or folders"`
	Workspace bool     `json:"workspace,omitempty" jsonschema:"only /workspace, less what it ignores"`
	Patch     bool     `json:"patch,omitempty" jsonschema:"show what changed in them"`
}

func (s *server) diff(ctx context.Context, in diffInput) ([]sdk.Content, error) {
	box, err := s.findWithSides(ctx, in.target, &in.From, &in.To)
	if err != nil {
		return nil, err
	}
	changed, err := s.Daemon.Diff(ctx, box.ID, wire.Comparison{From: in.From, To: in.To, Paths: in.Paths, Workspace: in.Workspace, Patch: in.Patch})
	var patch strings.Builder
	for _, change := range changed {
		patch.WriteString(change.Patch)
	}
	switch {
	case patch.Len() > maxAnswer:
		return nil, fs.Errorf(syscall.EFBIG, "the patch has %d KiB, and an answer at most %d; list the files, and name a few in paths", patch.Len()>>10, maxAnswer>>10)
	case patch.Len() > 0:
		return say(patch.String()), err
	}
	return sayLines(changeLines(changed), "No file differs."), err
}

func changeLines(changed []wire.FileChange) (lines []string) {
	for _, change := range changed {
		lines = append(lines, change.Status+"\t"+change.Path)
	}
	return lines
}

type mergeInput struct {
	target
	Ref    string   `json:"ref" jsonschema:"a fork's name for its files as they are now, or a branch, or a commit's ID"`
	Paths  []string `json:"paths,omitempty" jsonschema:"only these files or folders; /workspace if left out"`
	Settle string   `json:"settle,omitempty" jsonschema:"ours or theirs: whose whole file wins each conflict. After editing a file by hand, merge its path with ours"`
	DryRun bool     `json:"dry_run,omitempty" jsonschema:"only say what it would do"`
}

func (s *server) merge(ctx context.Context, in mergeInput) ([]sdk.Content, error) {
	settle, label := strings.ToLower(strings.TrimSpace(in.Settle)), in.Ref
	request := wire.Merge{Ref: in.Ref, Paths: in.Paths, Ours: settle == "ours", Theirs: settle == "theirs", DryRun: in.DryRun}
	if settle != "" && !request.Ours && !request.Theirs {
		return nil, fs.Errorf(syscall.EINVAL, "settle is ours or theirs, not %.40q", in.Settle)
	}
	box, err := s.findWithSides(ctx, in.target, &request.Ref)
	if err != nil {
		return nil, err
	}
	merged, err := s.Daemon.Merge(ctx, box.ID, request)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, conflict := range merged.Conflicts {
		lines = append(lines, fmt.Sprintf("C\t%s\t%s", conflict.Path, conflict.Reason))
	}
	request.Ref = label
	lines = append(append(lines, changeLines(merged.Changes)...), merged.Notes(request, box.Name)...)
	if len(merged.Conflicts) > 0 {
		return nil, fs.Errorf(syscall.EBUSY, "the files marked C are in conflict, and stay as they are; merge again with settle to end that\n%s", strings.Join(lines, "\n"))
	}
	return sayLines(lines, ""), nil
}
