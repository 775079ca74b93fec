package job

import (
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/envfile"
)

// Process marks a streamed job that clients find again by its PID. It belongs to
// none of them, so its input stays open across a restore, until one closes it.
type Process struct {
	Tag string `json:"tag,omitempty"`
}

// MaxTag is the most bytes in a process's tag.
const MaxTag = 256

// Process returns nil for a job that is none.
func (j *Job) Process() *Process { return j.snapshot().Options.Process }

// HasTerminal reports whether the job runs on one.
func (j *Job) HasTerminal() bool { return j.snapshot().Options.Terminal != nil }

// PID returns that of a process in its guest. It is 0 until the program runs, and if it could not be run.
func (j *Job) PID() int { return j.snapshot().PID }

// AwaitStart returns once the guest has answered the start, or the job has ended.
func (j *Job) AwaitStart(ctx context.Context) error {
	return j.await(ctx, func() bool { return j.process != nil || j.record.Status.Ended() })
}

// Invocation returns what a process was started with, as far as its files tell.
func (j *Job) Invocation() (args, env []string, dir string) {
	read := func(input Input) string {
		text, _ := os.ReadFile(j.InputPath(input)) // it is missing while empty
		return string(text)
	}
	// These were written by the inverse functions.
	args, _ = shellquote.Split(read(Cmd))
	env, _ = envfile.Parse(read(Env))
	return args, env, read(Dir)
}

// Feed is Write for a process, whose callers take turns. However many give up on
// one that reads nothing, only one piece of their input is left waiting.
func (j *Job) Feed(ctx context.Context, p []byte) error {
	const pieceSize = 128 << 10
	if r := j.snapshot(); r.InputClosed || !r.Options.Streamed {
		return fs.Errorf(syscall.EINVAL, "process %d takes no input: its stdin was closed, or was not asked for at its start", r.PID)
	}
	select {
	case j.feeding <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	var waiting chan error
	defer func() {
		go func() {
			if waiting != nil {
				<-waiting
			}
			<-j.feeding
		}()
	}()
	for piece := range slices.Chunk(p, pieceSize) {
		process, err := j.attached(ctx)
		if err != nil {
			return err
		}
		piece, written := slices.Clone(piece), make(chan error, 1)
		go func() {
			_, err := process.Write(piece)
			written <- err
		}()
		select {
		case err = <-written:
		case <-ctx.Done():
			waiting, err = written, ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// EndInput is CloseInput for a process.
func (t *Table) EndInput(ctx context.Context, j *Job) error {
	if !j.snapshot().Options.Streamed {
		return nil
	}
	j.update(func() { j.record.InputClosed = true })
	t.persist(j)
	return j.CloseInput(ctx)
}

// FollowFromNow returns a lossless reader of what is printed from now on.
func (o *Output) FollowFromNow() *Reader {
	reader := o.Follow(true)
	reader.skipToEnd()
	return reader
}
