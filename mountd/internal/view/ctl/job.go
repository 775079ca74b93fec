package ctl

import (
	"time"

	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Job returns the commands of one of a sandbox's jobs.
func Job(do ops.Doer, s *sandbox.Sandbox, j *job.Job) Target {
	return Target{subject: subject{job: ops.AtJob(s, j)}, verbs: jobVerbs, do: do, report: j.Report}
}

func jobVerbs() []verb {
	return []verb{
		{usage: "start [timeout=30s]",
			about: "run cmd, and return at once; read wait for its end",
			most:  3, request: startJob},
		{usage: "kill [SIGNAL]",
			about: "send TERM, or that signal, to all of the job's processes",
			most:  1, takesDashes: true, request: func(c call) (ops.Request, error) {
				return ops.KillJob{OnJob: c.job, KillJob: wire.KillJob{Signal: c.word(0)}}, nil
			}},
	}
}

func startJob(c call) (ops.Request, error) {
	text := "0"
	if err := c.options(c.words, map[string]*string{"timeout": &text}); err != nil {
		return nil, err
	}
	milliseconds, err := parseMilliseconds(text)
	return ops.StartJob{OnJob: c.job, StartJob: wire.StartJob{TimeoutMS: milliseconds}}, err
}

func parseMilliseconds(text string) (int64, error) {
	timeout, err := ops.ParseDuration(text)
	if timeout > 0 && timeout < time.Millisecond { // 0 would mean no limit
		return 1, err
	}
	return timeout.Milliseconds(), err
}
