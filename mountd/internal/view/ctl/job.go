package ctl

import (
	"context"
	"syscall"

	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
)

// Job returns the commands of one of a sandbox's jobs.
func Job(s *sandbox.Sandbox, j *job.Job) Target {
	return Target{report: j.Report, verbs: verbs{
		{usage: "start [timeout=30s]", most: 3, run: func(_ context.Context, c call) error {
			var options job.Options
			settings, err := parseSettings(c.words)
			for _, setting := range settings {
				if setting.key != "timeout" {
					return c.misuse("unknown key " + excerpt(setting.key))
				}
				if options.Timeout, err = ParseDuration(setting.value); err != nil {
					break
				}
			}
			if err != nil {
				return err
			}
			return s.StartJob(j, options)
		}},
		{usage: "kill [SIGNAL]", most: 1, run: func(ctx context.Context, c call) (err error) {
			signal := syscall.SIGTERM
			if len(c.words) > 0 {
				if signal, err = parseSignal(c.words[0]); err != nil {
					return err
				}
			}
			return s.SignalJob(ctx, j, signal)
		}},
	}}
}
