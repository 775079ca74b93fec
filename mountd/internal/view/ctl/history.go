package ctl

import (
	"regexp"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func historyVerbs() []verb {
	return []verb{
		{usage: commitUsage, freeText: true, request: func(c call) (ops.Request, error) {
			body, err := parseCommit(c.text)
			return ops.Commit{On: c.on, Commit: body}, err
		}},
		{usage: "checkout [-f] [--boot] REF, or checkout -b NAME [REF]", flags: []string{"-f", "--force", "--boot", "-b"},
			least: 1, most: 2, request: checkout},
		{usage: "branch [-f] NAME [REF], or branch -d NAME", flags: []string{"-f", "--force", "-d", "-D", "--delete"},
			least: 1, most: 2, request: branch},
		{usage: "fork [--no-history] NAME [REF]", flags: []string{"--no-history"}, least: 1, most: 2, request: fork},
		{usage: "drop REF", least: 1, most: 1, request: func(c call) (ops.Request, error) { return ops.Drop{On: c.on, Ref: c.words[0]}, nil }},
		{usage: "prune [-n]", flags: []string{"-n", "--dry-run"}, request: func(c call) (ops.Request, error) {
			return ops.Prune{On: c.on, Prune: wire.Prune{DryRun: c.has("-n", "--dry-run")}}, nil
		}},
		{usage: "undrop [ID]", most: 1, request: func(c call) (ops.Request, error) {
			return ops.Undrop{On: c.on, Undrop: wire.Undrop{SnapshotID: c.word(0)}}, nil
		}},
	}
}

const commitUsage = "commit [--if-head ID] [-m] [MESSAGE]"

var longOption = regexp.MustCompile(`^--[A-Za-z]`)

func parseCommit(text string) (wire.Commit, error) {
	var body wire.Commit
	word, rest := cutWord(text)
	if option, id, joined := strings.Cut(word, "="); option == "--if-head" {
		if !joined {
			id, rest = cutWord(rest)
		}
		// The link's target is as good as the ID, as it is what readlink gives.
		body.IfHead, text = strings.TrimPrefix(strings.Trim(id, `"'`), "commits/"), rest
		if body.IfHead == "" {
			return body, fs.Errorf(syscall.EINVAL, "--if-head lacks its ID; usage: %s", commitUsage)
		}
		word, rest = cutWord(text)
	}
	switch {
	case word == "-m":
		text = rest
	case longOption.MatchString(word):
		// A mistyped --if-head must not commit regardless.
		return body, fs.Errorf(syscall.EINVAL, "unknown option %.40q; put -m before a message that starts so; usage: %s", word, commitUsage)
	}
	body.Message = text
	return body, nil
}

func checkout(c call) (ops.Request, error) {
	switch {
	case c.has("-b") && len(c.flags) > 1:
		return nil, c.misuse("-b goes with no other option")
	case c.has("-b"):
		return ops.MakeBranch{On: c.on, NewBranch: wire.NewBranch{Name: c.words[0], Ref: c.word(1), Switch: true}}, nil
	case len(c.words) > 1:
		return nil, c.misuse("there are too many arguments")
	}
	return ops.Checkout{On: c.on, Checkout: wire.Checkout{Target: c.words[0], Force: c.has("-f", "--force"), Boot: c.has("--boot")}}, nil
}

func branch(c call) (ops.Request, error) {
	switch {
	case !c.has("-d", "-D", "--delete"):
		return ops.MakeBranch{On: c.on, NewBranch: wire.NewBranch{Name: c.words[0], Ref: c.word(1), Force: c.has("-f", "--force")}}, nil
	case len(c.words) > 1:
		return nil, c.misuse("-d takes one name")
	}
	return ops.DeleteBranch{On: c.on, Name: c.words[0]}, nil
}

func fork(c call) (ops.Request, error) {
	if c.words[0] == "" { // a script's unset variable must not get a generated name
		return nil, c.misuse("the name is empty")
	}
	return ops.Fork{On: c.on, Fork: wire.Fork{Name: c.words[0], Ref: c.word(1), NoHistory: c.has("--no-history")}}, nil
}
