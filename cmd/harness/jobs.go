package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func jobsCommand() command {
	return command{name: "jobs", args: "[NAME]", most: 1, run: listJobs, flags: outputFlags("their names"), suggest: []suggester{sandboxNames},
		summary: "list the commands that a sandbox runs or has run",
		about:   "Each harness exec is a job, and so is each harness job start. harness logs prints their output.", examples: "harness jobs"}
}

func jobCommand() command {
	names := []suggester{jobNames, oneOf()}
	return command{name: "job", args: "start|output|wait|kill|rm", summary: "run a command in the background, and look after it",
		hint: "to list the jobs, use harness jobs", about: "harness jobs lists them.",
		examples: "harness job start build 'make -j4'\nharness job wait build\nharness job output build",
		subcommands: []command{
			{name: "start", args: "JOB SCRIPT", least: 2, most: 2, run: startJob, summary: "start an sh script as a named job",
				hint:  "quote the script, as in harness job start build 'make -j4'",
				about: "It returns at once.", examples: "harness job start build 'make -j4' --cwd /workspace",
				flags: []cli.Flag{&cli.StringFlag{Name: "cwd", Aliases: []string{"C"}, Usage: "run it in `DIR`"}, userFlag("run it as"),
					&cli.DurationFlag{Name: "timeout", Usage: "end it after `TIME`, such as 30s", DefaultText: "the sandbox's"}}},
			{name: "output", args: "JOB", least: 1, most: 1, run: jobOutput, suggest: names, summary: "print what a job has printed so far",
				about: "Its stdout goes to stdout, and then its stderr to stderr.", examples: "harness job output build"},
			{name: "wait", args: "JOB", least: 1, most: 1, run: waitJob, suggest: names, failure: harnessFailed, flags: quietFlags(),
				summary: "wait for a job to end", about: "The exit code is the job's, as with harness exec.", examples: "harness job wait build"},
			{name: "kill", args: "JOB [SIGNAL]", least: 1, most: 2, dashedArgs: true, run: killJob, suggest: names,
				summary: "send a signal to all of a job's processes",
				about:   "SIGNAL is a name or a number, and TERM if it is left out.", examples: "harness job kill build\nharness job kill build KILL\nharness job kill -9 build"},
			{name: "rm", args: "JOB", least: 1, most: 1, run: removeJob, suggest: names, summary: "remove a job and its output",
				about: "One that is running is killed.", examples: "harness job rm build"},
		}}
}

func jobNames(q query) []string {
	jobs, _ := q.daemon.Jobs(q.ctx, q.sandbox)
	return mapped(jobs, func(j wire.Job) string { return j.Name })
}

func listJobs(c *call) error {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	jobs, err := s.Jobs(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, jobs, func(j wire.Job) string { return j.Name }, table(jobs, []string{"JOB", "STATUS", "AGE", "RAN", "COMMAND"}, func(j wire.Job) []string {
		ran := ""
		if !j.StartedAt.IsZero() {
			ran = formatAge(cmp.Or(j.EndedAt, time.Now()).Sub(j.StartedAt))
		}
		return []string{j.Name, shorten(j.Status), formatAge(time.Since(j.CreatedAt)), ran, shorten(j.Command)}
	}))
}

// shorten makes a text fit for a table's cell.
func shorten(text string) string {
	const most = 60
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}

func startJob(c *call) error {
	if c.Duration("timeout") < 0 {
		return c.misuse("--timeout is negative")
	}
	return c.onChosen(waiting, func(s session) error {
		j, err := s.MakeJob(c.ctx(), s.sandbox, wire.NewJob{Name: c.arg(0), Command: c.arg(1), User: c.String("user"), Cwd: c.String("cwd")})
		if err != nil {
			return err
		}
		_, err = s.StartJob(c.ctx(), s.sandbox, j.Name, wire.StartJob{TimeoutMS: (c.Duration("timeout") + time.Millisecond - 1).Milliseconds()})
		if err != nil && c.ctx().Err() == nil {
			_ = s.RemoveJob(c.ctx(), s.sandbox, j.Name) // so that the name is free for another try
		}
		return err
	})
}

func jobOutput(c *call) error {
	s, err := c.connectTo("")
	if err == nil {
		err = s.JobOutput(c.ctx(), s.sandbox, c.arg(0), "stdout", os.Stdout)
	}
	if err != nil {
		return err
	}
	return s.JobOutput(c.ctx(), s.sandbox, c.arg(0), "stderr", os.Stderr)
}

func waitJob(c *call) error {
	return c.onChosen("waiting for the job", func(s session) error {
		j, err := s.WaitJob(c.ctx(), s.sandbox, c.arg(0))
		switch {
		case err != nil && c.ctx().Err() != nil:
			return fmt.Errorf("interrupted; job %s is left as it was", c.arg(0))
		case err != nil:
			return err
		case j.ExitCode == nil || j.Status == "lost" || strings.HasPrefix(j.Status, "error"):
			return fmt.Errorf("job %s: %s", j.Name, j.Status)
		}
		return exitError{code: *j.ExitCode}
	})
}

func killJob(c *call) error {
	job, signal := c.arg(0), c.arg(1)
	if isFlag(job) && !c.hasDashes {
		job, signal = signal, job
	}
	if job == "" {
		return c.misuse("the job is missing")
	}
	return c.onChosen(waiting, func(s session) error { return s.KillJob(c.ctx(), s.sandbox, job, wire.KillJob{Signal: signal}) })
}

func removeJob(c *call) error {
	return c.onChosen(waiting, func(s session) error { return s.RemoveJob(c.ctx(), s.sandbox, c.arg(0)) })
}
