package ctl

import (
	"slices"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func mergeVerb() verb {
	return verb{usage: "merge [-n] [--ours|--theirs] REF [PATH…]",
		about: "bring the file changes of a commit or another sandbox into this one's disk",
		flags: []string{"-n", "--dry-run", "--ours", "--theirs"},
		least: 1, most: -1, takesPaths: true, request: func(c call) (ops.Request, error) {
			return ops.Merge{On: c.on, Strict: true, Merge: wire.Merge{Ref: c.words[0], Paths: slices.Concat(c.words[1:], c.paths),
				Ours: c.has("--ours"), Theirs: c.has("--theirs"), DryRun: c.has("-n", "--dry-run")}}, nil
		}}
}

// Diff reads what was written to a sandbox's diff file.
func Diff(on ops.On, text string) (ops.Diff, error) {
	v := verb{usage: "[-p] [--workspace] [A [B]] [-- PATH…]", flags: []string{"-p", "--patch", "--workspace"}, most: 2, takesPaths: true}
	c, err := v.parse(subject{on: on}, trimLine(text))
	return ops.Diff{On: on, From: c.word(0), To: c.word(1), Paths: c.paths, Workspace: c.has("--workspace"), Patch: c.has("-p", "--patch")}, err
}
