package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/envfile"
	"harness/mountd/wire"
)

// A process is a job that is named by its PID in the guest, or by a tag. Any
// client may take it up, also in a fork or after the daemon has restarted.
func processRows() []Operation {
	return []Operation{
		row(StartProcess{}, Managing),
		row(Processes{}, Managing), // commands and variables may hold secrets
		row(FollowProcess{}, Managing),
		row(FeedProcess{}, Managing),
		row(CloseProcessInput{}, Managing),
		row(ResizeProcess{}, Managing),
		row(SignalProcess{}, Managing),
	}
}

const (
	// endedProcessLife is how long a client that comes late can still learn how a process ended.
	endedProcessLife = 30 * time.Second
	// killPatience is how long a kill waits to see its process gone.
	killPatience = 2 * time.Second
)

// StartProcess returns once the guest has started a program.
type StartProcess struct {
	On
	Args      []string          `json:"args"`
	Env       map[string]string `json:"env,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	User      string            `json:"user,omitempty"`
	Tag       string            `json:"tag,omitempty"`
	Stdin     bool              `json:"stdin,omitempty"` // if false, and with no PTY, it is /dev/null
	PTY       *wire.Size        `json:"pty,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
}

// Followed is a process with readers of its output. Whoever gets it closes it.
type Followed struct {
	Running
	sandbox *sandbox.Sandbox
}

// Close lets the process run on without these readers.
func (f Followed) Close() {
	f.Stdout.Close()
	f.Stderr.Close()
}

// Wait returns how the process ended. The error is EHOSTDOWN if its sandbox was removed first.
func (f Followed) Wait(ctx context.Context) (job.Status, error) {
	for {
		soon, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		status, err := f.Job.Wait(soon)
		cancel()
		if !f.sandbox.Listed() && (!status.Ended() || status.Phase == job.Lost) {
			return status, fs.Errorf(syscall.EHOSTDOWN, "the sandbox was removed while the process ran")
		}
		if err == nil || ctx.Err() != nil {
			return status, err
		}
	}
}

func (r StartProcess) run(c *call) (Followed, error) {
	inputs, options, err := r.plan()
	if err != nil {
		return Followed{}, err
	}
	if err := c.sandbox.Wake(c.ctx); err != nil {
		return Followed{}, err
	}
	f := Followed{sandbox: c.sandbox}
	f.Job, err = c.runJob(inputs, options, func(j *job.Job) { f.Stdout, f.Stderr = j.Stdout.Follow(true), j.Stderr.Follow(true) })
	if err != nil {
		return Followed{}, err
	}
	if err := f.Job.AwaitStart(c.ctx); err != nil {
		f.Close()
		c.sandbox.RemoveJob(f.Job) // nobody will learn its PID
		return Followed{}, err
	}
	if status := f.Job.Status(); status.Phase == job.Failed {
		f.Close()
		_, err := c.findUser(r.User)
		return Followed{}, cmp.Or(err, fs.Errorf(syscall.ENOEXEC, "the command did not start: %s", status.Reason))
	}
	return f, nil
}

func (r StartProcess) plan() (map[job.Input][]byte, job.Options, error) {
	switch {
	case len(r.Args) == 0 || r.Args[0] == "":
		return nil, job.Options{}, errMissing("command")
	case len(r.Tag) > job.MaxTag:
		return nil, job.Options{}, fs.Errorf(syscall.EINVAL, "a tag has at most %d bytes", job.MaxTag)
	}
	command, _ := json.Marshal(r.Args) // strings always encode
	inputs, options, err := startedJob(wire.Start{Command: command, User: r.User, Cwd: r.Cwd, Env: r.Env, TimeoutMS: r.TimeoutMS, PTY: r.PTY})
	if err := cmp.Or(err, checkArguments("command", options.Args), checkArguments("env", options.Env)); err != nil {
		return nil, options, err
	}
	options.Streamed, options.Process = r.Stdin || r.PTY != nil, &job.Process{Tag: r.Tag}
	// The file is for Processes. The options have the last word, and also names that it can't hold.
	inputs[job.Env] = []byte(envfile.Format(slices.DeleteFunc(slices.Clone(options.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !sandbox.IsVariable(name)
	})))
	return inputs, options, nil
}

// A Process describes one that is running.
type Process struct {
	PID       int
	Tag, Cwd  string
	Args, Env []string
}

// Processes lists those that are running, oldest first. It wakes no sandbox.
type Processes struct{ On }

func (Processes) run(c *call) (all []Process, _ error) {
	const mostShown = 16 << 20 // beyond these bytes, a process has only its PID and its tag
	shown := int64(0)
	for _, j := range c.sandbox.Jobs().List() {
		if j.Process() == nil || j.PID() == 0 || j.Status().Ended() {
			continue
		}
		described := Process{PID: j.PID(), Tag: j.Process().Tag}
		command, _ := j.StatInput(job.Cmd)
		env, _ := j.StatInput(job.Env)
		if shown += command + env; shown <= mostShown {
			described.Args, described.Env, described.Cwd = j.Invocation()
		}
		all = append(all, described)
	}
	return all, nil
}

// OnProcess names a process by its tag, or else by its PID. Of several with one tag, it is the newest.
type OnProcess struct {
	On
	PID int    `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// find prefers a process that is running, and with orEnded takes one that has just ended.
func (r OnProcess) find(c *call, orEnded bool) (*job.Job, error) {
	var ended *job.Job
	for _, j := range slices.Backward(c.sandbox.Jobs().List()) {
		if !r.names(j) {
			continue
		}
		if !j.Status().Ended() {
			return j, c.sandbox.Wake(c.ctx)
		}
		if _, at := j.Times(); orEnded && ended == nil && j.Status().Phase != job.Lost && time.Since(at) < endedProcessLife {
			ended = j
		}
	}
	switch {
	case ended != nil:
		return ended, nil
	case r.Tag != "":
		return nil, fs.Errorf(syscall.ESRCH, "no process with the tag %.80q is running", r.Tag)
	}
	return nil, fs.Errorf(syscall.ESRCH, "no process with the pid %d is running", r.PID)
}

func (r OnProcess) names(j *job.Job) bool {
	switch process := j.Process(); {
	case process == nil || j.PID() == 0:
		return false
	case r.Tag != "":
		return process.Tag == r.Tag
	}
	return j.PID() == r.PID
}

func (r OnProcess) with(c *call, act func(*job.Job) error) (wire.Done, error) {
	j, err := r.find(c, false)
	if err == nil {
		err = act(j)
	}
	return done(err)
}

// FollowProcess gives what a process prints from now on.
type FollowProcess struct{ OnProcess }

func (r FollowProcess) run(c *call) (Followed, error) {
	j, err := r.find(c, true)
	if err != nil {
		return Followed{}, err
	}
	return Followed{Running{j, j.Stdout.FollowFromNow(), j.Stderr.FollowFromNow()}, c.sandbox}, nil
}

// FeedProcess writes to a process's stdin or its terminal, and waits while that reads nothing.
type FeedProcess struct {
	OnProcess
	Input []byte `json:"input"`
}

func (r FeedProcess) run(c *call) (wire.Done, error) {
	return r.with(c, func(j *job.Job) error { return j.Feed(c.ctx, r.Input) })
}

// CloseProcessInput closes a process's stdin.
type CloseProcessInput struct{ OnProcess }

func (r CloseProcessInput) run(c *call) (wire.Done, error) {
	return r.with(c, func(j *job.Job) error {
		if j.HasTerminal() {
			return fs.Errorf(syscall.EINVAL, "process %d has a terminal, whose input can't be closed; type Ctrl-D there", j.PID())
		}
		return c.sandbox.Jobs().EndInput(c.ctx, j)
	})
}

// ResizeProcess sizes a process's terminal.
type ResizeProcess struct {
	OnProcess
	wire.Size
}

func (r ResizeProcess) run(c *call) (wire.Done, error) {
	size, err := sandbox.TerminalSize(r.Cols, r.Rows)
	if err != nil {
		return done(err)
	}
	return r.with(c, func(j *job.Job) error {
		if !j.HasTerminal() {
			return fs.Errorf(syscall.EINVAL, "process %d has no terminal to resize", j.PID())
		}
		return j.Resize(c.ctx, size)
	})
}

// SignalProcess signals a process and all that it has started.
type SignalProcess struct {
	OnProcess
	Signal syscall.Signal `json:"signal"`
}

func (r SignalProcess) run(c *call) (wire.Done, error) {
	return r.with(c, func(j *job.Job) error {
		err := c.sandbox.SignalJob(c.ctx, j, r.Signal)
		if err == nil && r.Signal == syscall.SIGKILL {
			ctx, cancel := context.WithTimeout(c.ctx, killPatience)
			defer cancel()
			_, _ = j.Wait(ctx) // the signal was sent, even if a slow reader holds up the end
		}
		return err
	})
}
