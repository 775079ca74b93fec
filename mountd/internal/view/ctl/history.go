package ctl

import (
	"slices"
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func historyVerbs() []verb {
	return []verb{
		{usage: commitUsage,
			about:    "save the disk and, in a VM, memory and processes; a message without quotes is the rest of the line",
			freeText: true, request: func(c call) (ops.Request, error) {
				body, err := parseCommit(c.text)
				return ops.Commit{On: c.on, Commit: body}, err
			}},
		{usage: "checkout [-f] [--boot] REF, or checkout -b NAME [REF]",
			about: "put the machine back at REF: a branch, an ID, HEAD~N or SANDBOX@REF; checkout - undoes that, unless -f was given",
			flags: []string{"-f", "--force", "--boot", "-b"},
			least: 1, most: 2, request: checkout},
		{usage: "branch [-f] NAME [REF], or branch -d NAME",
			about: "make a branch; -f moves one, and checks it out if it is the current one; -d deletes one",
			flags: []string{"-f", "--force", "-d", "-D", "--delete"},
			least: 1, most: 2, request: branch},
		{usage: "fork [--no-history] [-n N] NAME [REF] [KEY=VALUE…]",
			about:    "make a running copy of this sandbox, now or at REF; -n makes NAME-1 to NAME-N",
			takesKey: isForkKey, flags: []string{"--no-history"}, counts: []string{"-n"}, least: 1, most: -1, request: fork},
		{usage: "drop REF",
			about: "take a commit out of the history",
			least: 1, most: 1, request: func(c call) (ops.Request, error) { return ops.Drop{On: c.on, Ref: c.words[0]}, nil }},
		{usage: "prune [-n]",
			about: "drop the commits that no branch leads to; -n drops none",
			flags: []string{"-n", "--dry-run"}, request: func(c call) (ops.Request, error) {
				return ops.Prune{On: c.on, Prune: wire.Prune{DryRun: c.has("-n", "--dry-run")}}, nil
			}},
		{usage: "undrop [ID]",
			about: "bring back a dropped commit, or those of the last drop or prune",
			most:  1, request: func(c call) (ops.Request, error) {
				return ops.Undrop{On: c.on, Undrop: wire.Undrop{SnapshotID: c.word(0)}}, nil
			}},
	}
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
	ref, rest := "", c.words[1:]
	if len(rest) > 0 && !strings.Contains(rest[0], "=") && !strings.HasPrefix(c.word(2), "=") {
		ref, rest = rest[0], rest[1:]
	}
	keys, err := parseKeys(rest)
	if err != nil {
		return nil, c.misuse(err.Error())
	}
	if count, many := c.counts["-n"]; many {
		return ops.ForkMany{On: c.on, ForkMany: wire.ForkMany{Count: count, Prefix: c.words[0], Ref: ref, NoHistory: c.has("--no-history"), Keys: keys}}, nil
	}
	return ops.Fork{On: c.on, Fork: wire.Fork{Name: c.words[0], Ref: ref, NoHistory: c.has("--no-history"), Keys: keys}}, nil
}

func isForkKey(key wire.Key) bool { return slices.Contains(wire.ForkKeys(), key.Name) }
