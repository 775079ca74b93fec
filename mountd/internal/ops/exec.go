package ops

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"strings"
	"syscall"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func execRows() []Operation {
	return []Operation{
		row(Exec{}, Writing).within((*call).checkJobQuota),
		row(Run{}, Writing).within((*call).checkJobQuota),
		row(Script{}, Administering),
		row(Type{}, Administering),
	}
}

const (
	maxCollected = 16 << 20  // of each output, in one answer
	maxArgument  = 128 << 10 // what Linux lets an argument or a variable have, with its NUL
	maxArguments = 1 << 20   // of all of them
)

// JobLost says why a job has the status lost.
const JobLost = "the job was lost: the machine crashed, or was checked out, stopped or removed while it ran"

// ErrLost is the error of a job that has that status. It names the cause of a crash.
func ErrLost(s *sandbox.Sandbox, j *job.Job) error {
	started, _ := j.Times()
	if crash := s.Info().Crash; crash != nil && !crash.At.Before(started) {
		return fs.Errorf(syscall.ECANCELED, "the job was lost, as its machine ended: %s", crash.Cause)
	}
	return fs.Errorf(syscall.ECANCELED, JobLost)
}

// Exec runs a command to its end, and returns what it printed.
type Exec struct {
	On
	wire.Exec
}

func (r Exec) run(c *call) (wire.ExecResult, error) { return r.runKeeping(c, maxCollected) }

// runKeeping gives no more than the last maxOutput bytes of each output.
func (r Exec) runKeeping(c *call, maxOutput int64) (wire.ExecResult, error) {
	inputs, options, err := planJob(r.Exec)
	if err = cmp.Or(err, c.sandbox.CheckRunnable()); err != nil {
		return wire.ExecResult{}, err
	}
	// A job that finds no machine keeps the sentence, and loses its kind.
	if info := c.sandbox.Info(); info.State != sandbox.Running {
		if err := c.sandbox.Resume(c.ctx); err != nil {
			return wire.ExecResult{}, err
		}
	}
	j, err := c.runJob(inputs, options, nil)
	if err != nil {
		return wire.ExecResult{}, err
	}
	status, err := j.Wait(c.ctx)
	switch {
	case err != nil:
		return wire.ExecResult{}, err
	case status.Phase == job.Failed && r.Cwd != "" && r.User == "":
		return wire.ExecResult{}, fs.Errorf(syscall.ENOEXEC, "the command did not start in cwd %.200q: %s", r.Cwd, status.Reason)
	case status.Phase == job.Failed:
		return wire.ExecResult{}, fs.Errorf(syscall.ENOEXEC, "the command did not start: %s", status.Reason)
	case status.Phase == job.Lost:
		return wire.ExecResult{}, ErrLost(c.sandbox, j)
	}
	return c.collect(j, status, maxOutput)
}

// planJob checks a body as a Run is checked.
func planJob(body wire.Exec) (map[job.Input][]byte, job.Options, error) {
	if body.Command.Script == "" && len(body.Command.Args) == 0 {
		return nil, job.Options{}, errMissing("command")
	}
	env, envErr := environmentOf(body)
	command, _ := json.Marshal(body.Command) // strings always encode
	inputs, options, err := startedJob(wire.Start{Command: command, User: body.User, Cwd: body.Cwd, Env: env, TimeoutMS: body.TimeoutMS})
	if err := cmp.Or(envErr, err); err != nil {
		return nil, options, err
	}
	inputs[job.Stdin], options.Streamed = []byte(body.Stdin), false
	for input, field := range map[job.Input]string{job.Cmd: "command", job.Stdin: "stdin"} {
		if int64(len(inputs[input])) > input.Limit() {
			return nil, options, fs.Errorf(syscall.EFBIG, "%s is over the limit of %s", field, sandbox.FormatSize(input.Limit()))
		}
	}
	return inputs, options, cmp.Or(checkArguments("command", options.Args), checkArguments("env", options.Env))
}

func checkArguments(field string, arguments []string) error {
	total := 0
	for _, argument := range arguments {
		if total += len(argument) + 1; len(argument) >= maxArgument || total > maxArguments {
			return fs.Errorf(syscall.E2BIG, "%s may have under %s in one value, and %s in all; put more in stdin or a file",
				field, sandbox.FormatSize(maxArgument), sandbox.FormatSize(maxArguments))
		}
	}
	return nil
}

func environmentOf(body wire.Exec) (map[string]string, error) {
	var encoded map[string]string
	if strings.TrimSpace(body.EnvJSON) != "" && json.Unmarshal([]byte(body.EnvJSON), &encoded) != nil {
		return nil, fs.Errorf(syscall.EINVAL, "env_json must be a string that holds a JSON object of strings")
	}
	if encoded == nil {
		return body.Env, nil
	}
	maps.Copy(encoded, body.Env)
	return encoded, nil
}

func (c *call) collect(j *job.Job, status job.Status, most int64) (wire.ExecResult, error) {
	if c.caller.IsGuest() {
		most = min(most, maxGuestOutput)
	}
	stdout, stdoutCut, stdoutErr := readOutput(j.Stdout, most)
	stderr, stderrCut, stderrErr := readOutput(j.Stderr, most)
	result := wire.ExecResult{ExitCode: status.ExitCode(), Stdout: string(stdout), Stderr: string(stderr),
		TimedOut: status.Phase == job.TimedOut, Truncated: stdoutCut || stderrCut, Job: j.Name()}
	if !utf8.Valid(stdout) {
		result.StdoutBase64 = stdout
	}
	if !utf8.Valid(stderr) {
		result.StderrBase64 = stderr
	}
	return result, cmp.Or(stdoutErr, stderrErr)
}

// readOutput returns an output's end, which is what the job keeps too. It cuts no character of a text in two.
func readOutput(output *job.Output, most int64) (text []byte, cut bool, err error) {
	window := output.Open()
	size := window.Size()
	skipped := max(0, size-most)
	text, err = io.ReadAll(io.NewSectionReader(outputWindow{window}, skipped, size-skipped))
	cut = skipped > 0 || output.Dropped() > 0
	for start := 1; cut && start < utf8.UTFMax && start <= len(text) && !utf8.RuneStart(text[start-1]); start++ {
		if utf8.Valid(text[start:]) {
			return text[start:], cut, err
		}
	}
	return text, cut, err
}

// Script starts what was written to the tree's exec file. Its stderr joins its stdout.
type Script struct {
	On
	Script []byte `json:"script"`
}

func (r Script) run(c *call) (*job.Job, error) {
	return c.sandbox.Run(map[job.Input][]byte{job.Cmd: r.Script}, job.Options{Exec: true, By: c.who(c.caller)}, nil)
}

// Type presses keys on the sandbox's terminal, which is the tree's pty file.
type Type struct {
	On
	Keys []byte `json:"keys"`
}

func (r Type) run(c *call) (wire.Done, error) { return done(c.sandbox.Type(c.ctx, r.Keys)) }
