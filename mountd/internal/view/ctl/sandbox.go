package ctl

import (
	"cmp"
	"slices"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Sandbox returns the commands of one sandbox.
func Sandbox(do ops.Doer, s *sandbox.Sandbox) Target {
	return Target{subject: subject{on: ops.At(s)}, verbs: sandboxVerbs, do: do, report: s.Report}
}

func sandboxVerbs() []verb {
	return slices.Concat(historyVerbs(), []verb{mergeVerb()}, trialVerbs(), machineVerbs(), settingVerbs(), networkVerbs(), []verb{secretVerb()}, workspaceVerbs(), syncVerbs(), transferVerbs(true), agentVerbs())
}

func machineVerbs() []verb {
	return []verb{
		{usage: "pause",
			about:   "save the machine and end it, until its next use",
			request: func(c call) (ops.Request, error) { return ops.Pause{On: c.on}, nil }},
		{usage: "resume",
			about:   "run a paused sandbox again",
			request: func(c call) (ops.Request, error) { return ops.Resume{On: c.on}, nil }},
		{usage: "stop",
			about:   "shut the guest down, and keep its disk",
			request: func(c call) (ops.Request, error) { return ops.Stop{On: c.on}, nil }},
		{usage: "start",
			about:   "boot a stopped sandbox",
			request: func(c call) (ops.Request, error) { return ops.Start{On: c.on}, nil }},
		{usage: "rename NEW-NAME",
			about: "give the sandbox, and so this folder, another name",
			least: 1, most: 1, request: func(c call) (ops.Request, error) { return rename(c.on, c.words[0]), nil }},
		{usage: "job JOB",
			about: "make a job, as mkdir jobs/JOB does",
			least: 1, most: 1, request: func(c call) (ops.Request, error) {
				return ops.MakeJob{On: c.on, NewJob: wire.NewJob{Name: c.words[0]}}, nil
			}},
		{usage: "resize COLS ROWS",
			about: "set the size of the terminal, pty",
			least: 2, most: 2, request: func(c call) (ops.Request, error) {
				cols, colsErr := ops.ParseCount(c.words[0])
				rows, rowsErr := ops.ParseCount(c.words[1])
				return ops.Resize{On: c.on, Size: wire.Size{Cols: cols, Rows: rows}}, cmp.Or(colsErr, rowsErr)
			}},
	}
}
