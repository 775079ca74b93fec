package guest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// A Command describes a job. With neither Args nor Script it is its user's login shell.
type Command struct {
	ID       string        // 1 to 255 bytes; an ended job's may be used again
	Args     []string      // the program is looked up in the job's PATH
	Env      []string      // KEY=VALUE; the last of a key wins
	User     string        // as CheckUser says
	Dir      string        // relative to the user's home
	Script   []byte        // up to 16 MiB, in place of Args; for sh, unless it has a #! line
	Timeout  time.Duration // of the guest's running time; 0 is none
	Terminal *Size         // if set, it is the job's stdin, stdout and stderr
	Stdin    bool          // if false, stdin is /dev/null
	Merge    bool          // stderr is the same pipe as stdout
	NeedsPID bool          // it is refused if init would not tell its PID
}

// A Size is a terminal's, in characters.
type Size struct{ Cols, Rows uint16 }

// Start starts a job, after the thaw if the guest is frozen. A program that is
// missing or can't be run makes a job that exits 127 or 126 with a line on
// stderr. If ctx ends first, the job does not start or is killed.
func (c *Client) Start(ctx context.Context, cmd Command) (*Job, error) {
	if err := cmp.Or(cmd.check(), c.checkUser(cmd.User)); err != nil {
		return nil, err
	}
	if err := c.need(protocol.FeaturePIDs); err != nil && cmd.NeedsPID {
		return nil, err
	}
	start := protocol.Start{
		ID: cmd.ID, Serial: c.starts.Add(1), Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Script: c.scriptFor(cmd),
		Timeout: cmd.Timeout, Stdin: cmd.Stdin, Merge: cmd.Merge, User: cmd.User,
	}
	if cmd.Terminal != nil {
		start.Terminal, start.Size = true, protocol.Size(*cmd.Terminal)
	}
	request := protocol.Append(nil, protocol.OpenStart, &start)
	if len(cmd.Script) > protocol.MaxScript || len(request) > protocol.MaxStart {
		return nil, fs.Errorf(syscall.E2BIG, "the command is too long; keep a script under 16 MiB and arguments under 2 MiB")
	}
	c.settleFiles(ctx)
	return c.openJob(ctx, cmd.ID, request, func(stream protocol.Socket) {
		_, _ = stream.Write(protocol.Append(nil, protocol.Abandon, nil))
		hangUp(stream)
	})
}

// Attach takes over a job, whose output resumes at the given offsets. Offsets
// outside what the guest holds are moved to the nearest that it does. The error
// is ENOENT if the guest has no such job.
func (c *Client) Attach(ctx context.Context, id string, stdout, stderr int64) (*Job, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	attach := protocol.Attach{ID: id, From: protocol.Offsets{stdout, stderr}}
	return c.openJob(ctx, id, protocol.Append(nil, protocol.OpenAttach, &attach), hangUp)
}

// Signal signals all of a job's processes, even those left behind by a job that
// has ended and been released. The error is ESRCH if there are none.
func (c *Client) Signal(ctx context.Context, id string, sig syscall.Signal) error {
	const lastSignal = 64
	if err := checkID(id); err != nil {
		return err
	}
	if sig < 0 || sig > lastSignal {
		return fs.Errorf(syscall.EINVAL, "there is no signal %d; use one up to %d", int(sig), lastSignal)
	}
	_, err := c.control.call(ctx, protocol.Signal, protocol.Request{Job: id, Signal: sig})
	return err
}

// Release lets the guest forget a job, soon or before the next Signal or Freeze,
// and does not wait. One that still runs goes on, and its output is discarded.
func (c *Client) Release(id string) {
	if checkID(id) == nil {
		c.control.postSoon(protocol.Release, &protocol.Request{Job: id, Serial: c.starts.Load()})
	}
}

func (cmd *Command) check() error {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	switch {
	case len(cmd.Args) > 0 && len(cmd.Script) > 0:
		return fs.Errorf(syscall.EINVAL, "a command has both arguments and a script; give one of them")
	case hasNUL(cmd.Dir) || slices.ContainsFunc(cmd.Args, hasNUL) || slices.ContainsFunc(cmd.Env, hasNUL):
		return fs.Errorf(syscall.EINVAL, "an argument, a variable or the folder holds a NUL byte; remove it")
	case cmd.Timeout < 0:
		return fs.Errorf(syscall.EINVAL, "the timeout %v is negative; give a positive one", cmd.Timeout)
	}
	return checkID(cmd.ID)
}

func checkID(id string) error {
	const maxID = 255
	if id == "" || len(id) > maxID {
		return fs.Errorf(syscall.EINVAL, "a job's ID is %d bytes long; use 1 to %d", len(id), maxID)
	}
	return nil
}
