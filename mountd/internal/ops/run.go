package ops

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// Run starts a command whose input and output are streamed.
type Run struct {
	On
	wire.Start
}

// Running is a job that has been started, with readers that miss none of its
// output. Whoever gets it closes them.
type Running struct {
	Job            *job.Job
	Stdout, Stderr *job.Reader
}

func (r Run) run(c *call) (running Running, err error) {
	inputs, options, err := startedJob(r.Start)
	if err != nil {
		return running, err
	}
	running.Job, err = c.runJob(inputs, options, func(j *job.Job) {
		running.Stdout, running.Stderr = j.Stdout.Follow(true), j.Stderr.Follow(true)
	})
	return running, err
}

// runJob starts a job, within a guest's quota.
func (c *call) runJob(inputs map[job.Input][]byte, options job.Options, before func(*job.Job)) (*job.Job, error) {
	if c.caller.IsGuest() {
		options.Guest.MostCommits = c.limits.GuestCommits
	}
	options.By = c.who(c.caller)
	return spend(c, jobQuota, c.checkJobQuota, func() (*job.Job, error) { return c.sandbox.Run(inputs, options, before) })
}

// startedJob turns a start frame into a job. Its errors name the field.
func startedJob(start wire.Start) (map[job.Input][]byte, job.Options, error) {
	options := job.Options{Streamed: true}
	script, args, err := startedCommand(start)
	if err != nil {
		return nil, options, err
	}
	if options.Args = args; len(args) > 0 {
		script = shellquote.Join(args...) + "\n"
	}
	if options.Timeout, err = durationOf(start.TimeoutMS); err != nil {
		return nil, options, err
	}
	if err := guest.CheckUser(start.User); err != nil {
		return nil, options, Blame("user", err)
	}
	if strings.Contains(start.Cwd, "\x00") || int64(len(start.Cwd)) > job.Dir.Limit() {
		return nil, options, fs.Errorf(syscall.EINVAL, "cwd: a path has at most %d bytes, and no NUL", job.Dir.Limit())
	}
	for _, key := range slices.Sorted(maps.Keys(start.Env)) {
		pair := key + "=" + start.Env[key]
		if key == "" || strings.Contains(key, "=") || strings.Contains(pair, "\x00") {
			return nil, options, fs.Errorf(syscall.EINVAL, "env: %.80q cannot be set; a name is not empty and has no =, and nothing has a NUL", key)
		}
		options.Env = append(options.Env, pair)
	}
	if start.PTY != nil {
		size, err := sandbox.TerminalSize(start.PTY.Cols, start.PTY.Rows)
		if err != nil {
			return nil, options, fmt.Errorf("pty: %w", err)
		}
		options.Terminal = &size
	}
	return map[job.Input][]byte{job.Cmd: []byte(script), job.Dir: []byte(start.Cwd), job.User: []byte(start.User)}, options, nil
}

func startedCommand(start wire.Start) (script string, args []string, err error) {
	if len(start.Command) > 0 && len(start.Argv) > 0 {
		return "", nil, fs.Errorf(syscall.EINVAL, "command: give it or argv_base64, not both")
	}
	if len(start.Command) > 0 && json.Unmarshal(start.Command, &script) != nil && json.Unmarshal(start.Command, &args) != nil {
		return "", nil, fs.Errorf(syscall.EINVAL, "command: give a script as a string, or a program and its arguments as an array of strings")
	}
	for _, arg := range start.Argv {
		args = append(args, string(arg))
	}
	if script == "" && len(args) == 0 && start.PTY == nil {
		return "", nil, fs.Errorf(syscall.EINVAL, "command: give something to run, or ask for a pty to get a login shell")
	}
	if strings.Contains(script+strings.Join(args, ""), "\x00") {
		return "", nil, fs.Errorf(syscall.EINVAL, "command: it cannot hold a NUL byte")
	}
	return script, args, nil
}
