package mcp

import (
	"cmp"
	"context"
	"fmt"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

const (
	defaultCommits = 20
	maxMessage     = 400 // of each, in a log
)

func (s *server) historyTools() []tool {
	return []tool{
		define(s, "commit", changes, "Save a sandbox's files as of this instant and, unless it is a container, its memory and running processes. It carries on.", s.commit),
		define(s, "log", reads, "List a sandbox's commits, newest first, and its branches.", s.log),
		define(s, "checkout", changes, "Put a sandbox back as it was at a commit, with the processes that ran then; a container gets only its files, and its processes end. "+
			"The ref - undoes the last checkout.", s.checkout),
		define(s, "branch", changes, "Make or move a sandbox's branch. Moving its current one also checks that out. "+
			"So to make a winning fork the original's main, give the original as sandbox, main as name, and the fork's name as ref.", s.branch),
	}
}

type commitInput struct {
	target
	Message string `json:"message,omitempty"`
}

func (s *server) commit(ctx context.Context, in commitInput) ([]sdk.Content, error) {
	box, err := s.find(ctx, in.target)
	if err != nil {
		return nil, err
	}
	commit, err := s.Daemon.Commit(ctx, box.ID, wire.Commit{Message: in.Message})
	answer := fmt.Sprintf("Committed %.12s", commit.ID)
	if commit.Note != "" {
		answer += ", on no branch"
	}
	if commit.DiskOnly {
		answer += ", with files only: no memory or processes"
	}
	return say(answer), err
}

type logInput struct {
	target
	Ref   string `json:"ref,omitempty" jsonschema:"whose history to list; HEAD if left out"`
	Limit int    `json:"limit,omitempty" jsonschema:"20 if left out"`
}

func (s *server) log(ctx context.Context, in logInput) ([]sdk.Content, error) {
	if in.Limit < 0 {
		return nil, fs.Errorf(syscall.EINVAL, "limit cannot be negative")
	}
	box, err := s.findAt(ctx, in.target, &in.Ref)
	if err != nil {
		return nil, err
	}
	commits, err := s.Daemon.Commits(ctx, box.ID, cmp.Or(in.Ref, "HEAD"))
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, commit := range commits[:min(len(commits), cmp.Or(in.Limit, defaultCommits))] {
		lines = append(lines, fmt.Sprintf("%.12s %s %.*q", commit.ID, commit.CreatedAt.Format(time.RFC3339), maxMessage, commit.Message))
	}
	if older := len(commits) - len(lines); older > 0 {
		lines = append(lines, fmt.Sprintf("[and %d older]", older))
	}
	branches, err := s.Daemon.Branches(ctx, box.ID)
	for _, branch := range branches {
		line := fmt.Sprintf("branch %s is at %.12s", branch.Name, branch.SnapshotID)
		if branch.Current {
			line += ", and is the current one"
		}
		lines = append(lines, line)
	}
	return sayLines(lines, ""), err
}

type checkoutInput struct {
	target
	Ref    string `json:"ref,omitempty" jsonschema:"a branch, a commit's ID or HEAD, with ~N after it to go N back, or NAME@ before it for another sandbox's"`
	Branch string `json:"new_branch,omitempty" jsonschema:"switch to a new branch of this name, made at ref or else here"`
}

func (s *server) checkout(ctx context.Context, in checkoutInput) ([]sdk.Content, error) {
	box, err := s.findAt(ctx, in.target, &in.Ref, &in.Branch)
	if err != nil {
		return nil, err
	}
	switch {
	case in.Branch != "":
		_, err = s.Daemon.MakeBranch(ctx, box.ID, wire.NewBranch{Name: in.Branch, Ref: in.Ref, Switch: true})
	case in.Ref != "":
		_, err = s.Daemon.Checkout(ctx, box.ID, wire.Checkout{Target: in.Ref})
	default:
		err = fs.Errorf(syscall.EINVAL, "ref is missing; HEAD goes back to the last commit")
	}
	if err != nil {
		return nil, err
	}
	box, err = s.Daemon.Sandbox(ctx, box.ID)
	return say(describe(box)), err
}
