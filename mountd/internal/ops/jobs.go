package ops

import (
	"cmp"
	"errors"
	"strings"
	"syscall"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/envfile"
	"harness/mountd/wire"
)

// No guest may use these. The host keeps what a job printed and how it ended, even
// after a checkout has taken every trace of it from the guest.
func jobRows() []Operation {
	return []Operation{
		row(Jobs{}, Inspecting),
		row(Job{}, Inspecting),
		row(WaitJob{}, Inspecting),
		// Output may hold the sandbox's variables, so it is for those who could print them.
		row(JobOutput{}, Managing),
		row(KillJob{}, Managing),
		row(MakeJob{}, Managing),
		row(StartJob{}, Managing),
		row(RemoveJob{}, Managing),
	}
}

// OnJob names one of a sandbox's jobs.
type OnJob struct {
	On
	Job      string `json:"job"`
	foundJob *job.Job
}

// AtJob names a job that the view already has, whose name a checkout may change.
func AtJob(s *sandbox.Sandbox, j *job.Job) OnJob { return OnJob{On: At(s), Job: j.Name(), foundJob: j} }

// withJob describes the job as act has left it.
func (r OnJob) withJob(c *call, act func(*job.Job) error) (_ wire.Job, err error) {
	j := r.foundJob
	if j == nil || c.sandbox != r.found {
		if j, err = c.sandbox.Jobs().Get(r.Job); err != nil {
			return wire.Job{}, err
		}
	}
	err = act(j)
	return c.describeJob(j), err
}

// shownCommand is how many bytes of a job's command its description has.
const shownCommand = 1000

func (c *call) describeJob(j *job.Job) wire.Job {
	status := j.Status()
	described := wire.Job{Name: j.Name(), Status: status.String(), CreatedAt: j.Created().UTC()}
	if status.Ended() {
		described.ExitCode = new(status.ExitCode())
	}
	described.StdoutBytes, described.StderrBytes = j.Stdout.Printed(), j.Stderr.Printed()
	started, ended := j.Times()
	described.StartedAt, described.EndedAt = started.UTC(), ended.UTC()
	if c.caller.Check(Managing) == nil { // like its output, it may hold secrets
		described.Command = j.Script(shownCommand)
	}
	return described
}

// Jobs lists a sandbox's.
type Jobs struct{ On }

func (Jobs) run(c *call) ([]wire.Job, error) {
	return describeAll(c.sandbox.Jobs().List(), c.describeJob), nil
}

// Job describes one.
type Job struct{ OnJob }

func (r Job) run(c *call) (wire.Job, error) { return r.withJob(c, func(*job.Job) error { return nil }) }

// WaitJob describes a job once it has ended.
type WaitJob struct{ OnJob }

func (r WaitJob) run(c *call) (wire.Job, error) {
	return r.withJob(c, func(j *job.Job) error {
		_, err := j.Wait(c.ctx)
		return err
	})
}

// KillJob sends a signal to all of a job's processes.
type KillJob struct {
	OnJob
	wire.KillJob
}

func (r KillJob) run(c *call) (wire.Job, error) {
	signal, err := parseSignal(cmp.Or(r.Signal, "TERM"))
	if err != nil {
		return wire.Job{}, err
	}
	return r.withJob(c, func(j *job.Job) error { return c.sandbox.SignalJob(c.ctx, j, signal) })
}

// MakeJob makes a named job, which waits for StartJob.
type MakeJob struct {
	On
	wire.NewJob
}

func (r MakeJob) run(c *call) (wire.Job, error) {
	env, err := pairsOf(r.Env)
	if err == nil && strings.Contains(strings.Join(env, ""), "\x00") {
		err = fs.Errorf(syscall.EINVAL, "env: a value cannot hold a NUL")
	}
	if err != nil {
		return wire.Job{}, err
	}
	if err := guest.CheckUser(r.User); err != nil {
		return wire.Job{}, Blame("user", err)
	}
	j, err := c.sandbox.NewJob(r.Name)
	if err != nil {
		return wire.Job{}, err
	}
	for input, content := range map[job.Input]string{job.Cmd: r.Command, job.Dir: r.Cwd, job.User: r.User, job.Env: envfile.Format(env), job.Stdin: r.Stdin} {
		if content != "" {
			err = errors.Join(err, j.SetInput(input, []byte(content)))
		}
	}
	if err != nil {
		c.sandbox.RemoveJob(j)
	}
	return c.describeJob(j), err
}

// StartJob starts a job, and returns at once.
type StartJob struct {
	OnJob
	wire.StartJob
}

func (r StartJob) run(c *call) (wire.Job, error) {
	timeout, err := durationOf(r.TimeoutMS)
	if err != nil {
		return wire.Job{}, err
	}
	return r.withJob(c, func(j *job.Job) error {
		return c.sandbox.StartJob(j, job.Options{Timeout: timeout, By: c.who(c.caller)})
	})
}

// RemoveJob removes a job, and kills it if it is running.
type RemoveJob struct{ OnJob }

func (r RemoveJob) run(c *call) (wire.Done, error) {
	_, err := r.withJob(c, func(j *job.Job) error {
		c.sandbox.RemoveJob(j)
		return nil
	})
	return done(err)
}
