package ops

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
)

// JobOutput gives what is kept of all that a job has printed so far. Whoever gets it closes it.
type JobOutput struct {
	OnJob
	Stream string `json:"stream,omitempty"` // stdout, which is the default, or stderr
	Tail   *int   `json:"tail,omitempty"`   // only so many of the last lines
	Follow bool   `json:"follow,omitempty"` // and what it prints until it ends
	// Offset and End bound it, in bytes from the first that the job printed, whether or not that is still kept.
	Offset int64 `json:"offset,omitempty"`
	End    int64 `json:"end,omitempty"` // 0 for none
}

func (r JobOutput) run(c *call) (output io.ReadCloser, err error) {
	_, err = r.withJob(c, func(j *job.Job) (err error) {
		stream := map[string]*job.Output{"stdout": j.Stdout, "stderr": j.Stderr}[cmp.Or(r.Stream, "stdout")]
		var reader *job.Reader
		switch {
		case stream == nil:
			return fs.Errorf(syscall.EINVAL, "stream is %.40q, and must be stdout or stderr", r.Stream)
		case r.Tail == nil:
			reader = stream.Follow(false)
		case *r.Tail < 0:
			return fs.Errorf(syscall.EINVAL, "tail is %d, and must be 0 or more", *r.Tail)
		default:
			if reader, err = stream.Tail(*r.Tail); err != nil {
				return err
			}
		}
		reader.SkipTo(r.Offset)
		end := cmp.Or(r.End, math.MaxInt64)
		if !r.Follow {
			end = min(end, stream.Printed())
		}
		output = &outputReader{ctx: c.ctx, job: j, reader: reader, follows: r.Follow, end: end}
		return nil
	})
	return output, err
}

// An outputReader is a job.Reader as an io.ReadCloser.
type outputReader struct {
	ctx     context.Context
	job     *job.Job
	reader  *job.Reader
	follows bool
	end     int64 // so that it ends even if the job prints faster than it is read
}

func (o *outputReader) Read(p []byte) (int, error) {
	left := o.end - o.reader.Offset()
	if left <= 0 || !o.follows && o.reader.Unread() == 0 {
		return 0, io.EOF
	}
	if err := o.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := o.reader.Read(o.ctx, p[:min(int64(len(p)), left)])
	if errors.Is(err, io.EOF) && o.follows && !o.job.Status().Ended() {
		// A closing daemon ends the output of a job that it has only paused.
		_, err = o.job.Wait(o.ctx)
		err = cmp.Or(err, io.EOF)
	}
	return n, err
}

func (o *outputReader) Close() error {
	o.reader.Close()
	return nil
}

// An outputWindow is a job.Window as an io.ReaderAt.
type outputWindow struct{ window *job.Window }

func (w outputWindow) ReadAt(p []byte, off int64) (filled int, err error) {
	for filled < len(p) && err == nil {
		var n int
		if n, err = w.window.Read(p[filled:], off+int64(filled)); n == 0 && err == nil {
			err = io.EOF
		}
		filled += n
	}
	return filled, err
}
