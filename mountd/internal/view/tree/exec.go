package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

// execPatience is how long others wait for a script whose writer did not.
const execPatience = 30 * time.Second

type execFile struct {
	isFile
	t      *tree
	s      *sandbox.Sandbox
	client lineage // once it is in use
}

// usedBy returns the file for the process that makes a call.
func (f execFile) usedBy(ctx context.Context) execFile {
	f.client = lineageOf(fs.Process(ctx), f.t.authors.lastClient())
	return f
}

func (execFile) Stat(context.Context) (fs.Attr, error) { return controlAttr(), nil }

func (f execFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	f = f.usedBy(ctx)
	latest := &latestOutput{file: f, flags: flags}
	if !writes(flags) {
		return latest, nil
	}
	return &scriptHandle{file: f, latest: latest}, nil
}

func (f execFile) start(ctx context.Context, script []byte) (*job.Job, error) {
	j, err := ops.Ask(ctx, f.t.do, ops.Script{On: ops.At(f.s), Script: script})
	if j != nil {
		f.t.authors.add(f.s.ID(), j, f.client)
	} else if failed := f.s.Jobs().LatestExec(); failed != nil && failed.Status().Phase == job.Failed {
		f.t.authors.add(f.s.ID(), failed, f.client)
	}
	return j, report(f.s, "exec", err)
}

// wait fails only if the script could not be run: its exit code is in its output.
func (f execFile) wait(ctx context.Context, j *job.Job) error {
	status, err := j.Wait(ctx)
	if status.Phase == job.Failed {
		return report(f.s, "exec", fs.Errorf(syscall.EIO, "%s", status.Reason))
	}
	return err
}

func (f execFile) replace(script []byte) error {
	if len(script) == 0 {
		return nil
	}
	f.s.Backlog.AddScript(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, execPatience)
		defer cancel()
		if j, err := f.start(ctx, script); err == nil {
			_ = f.wait(ctx, j)
		}
	})
	return nil
}

// trailer returns the line that follows a script's output, whose last byte is given.
func trailer(j *job.Job, status job.Status, last byte) string {
	line := fmt.Sprintf("harness: %s\n", status)
	switch {
	case status == job.Status{Phase: job.Exited}:
		return ""
	case !status.Ended():
		line = fmt.Sprintf("harness: running, jobs/%s\n", j.Name())
	}
	if last != '\n' {
		return "\n" + line
	}
	return line
}

// latestOutput reads the output of its client's newest script, as it was at the first read.
type latestOutput struct {
	file  execFile
	flags int

	mu      sync.Mutex
	loaded  bool
	output  *job.Window
	size    int64
	trailer string
}

func (h *latestOutput) load(ctx context.Context) error {
	patience, cancel := context.WithTimeout(patienceFor(ctx, h.flags), execPatience)
	defer cancel()
	f := h.file
	_ = f.s.Backlog.Wait(patience)
	if j, own := f.t.authors.choose(f.s.ID(), f.s.Jobs(), f.client); j != nil {
		status, _ := j.Wait(patience)
		if own && status.Ended() {
			f.t.authors.noteRead(j)
		}
		h.output = j.Stdout.Open()
		last := []byte{'\n'}
		if h.size = h.output.Size(); h.size > 0 {
			_, _ = h.output.Read(last, h.size-1)
		}
		h.trailer = trailer(j, status, last[0])
	}
	h.loaded = ctx.Err() == nil
	return ctx.Err()
}

func (h *latestOutput) Read(ctx context.Context, p []byte, off int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.loaded {
		if err := h.load(ctx); err != nil {
			return 0, err
		}
	}
	if off < h.size {
		return h.output.Read(p[:min(int64(len(p)), h.size-off)], off)
	}
	return copy(p, h.trailer[min(off-h.size, int64(len(h.trailer))):]), nil
}

func (h *latestOutput) Close() error { return nil }

// A scriptHandle gathers one script, and reads that script's own output.
type scriptHandle struct {
	file        execFile
	latest      *latestOutput // what it reads until something is written
	begunByRead atomic.Bool

	mu      sync.Mutex
	script  []byte
	failure error // of a write: what is left of the script must not run
	own     *ownOutput
}

func (h *scriptHandle) Write(ctx context.Context, p []byte, _ int64) (int, error) {
	s := h.file.s
	if err := s.Backlog.Wait(ctx); err != nil {
		return 0, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	err := s.CheckRunnable()
	switch {
	case h.failure != nil:
		return 0, h.failure
	case h.own != nil:
		err = fs.Errorf(syscall.EBUSY, "this script started when it was read; open exec again for another")
	case int64(len(h.script)+len(p)) > job.Cmd.Limit():
		err = fs.Errorf(syscall.EFBIG, "a script has at most %d bytes; put larger data in fs/", job.Cmd.Limit())
	}
	if err != nil {
		h.script, h.failure = nil, report(s, "exec", err)
		return 0, h.failure
	}
	h.script = append(h.script, p...)
	return len(p), nil
}

// begin starts the script that was written. It returns nil if there is none.
// One that is being read waits for its reader, as it would on a pipe.
func (h *scriptHandle) begin(ctx context.Context, reading bool) (own *ownOutput, started bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.own != nil || len(h.script) == 0 {
		return h.own, false, nil
	}
	script := h.script
	h.script = nil
	j, err := h.file.start(ctx, script)
	if err != nil {
		return nil, false, err
	}
	if reading {
		h.file.t.authors.noteRead(j)
	}
	h.own = &ownOutput{job: j, reader: j.Stdout.Follow(reading), last: '\n'}
	return h.own, true, nil
}

func (h *scriptHandle) Finish(ctx context.Context) error {
	own, started, err := h.begin(ctx, false)
	if !started {
		return err
	}
	return h.file.wait(ctx, own.job)
}

// Begun is for fs.Finisher. A script that Finish began does not count, as every
// close must wait for that.
func (h *scriptHandle) Begun() bool { return h.begunByRead.Load() }

func (h *scriptHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	own, started, err := h.begin(ctx, true)
	if started {
		h.begunByRead.Store(true)
	}
	switch {
	case err != nil:
		return 0, err
	case own == nil:
		return h.latest.Read(ctx, p, off)
	}
	return own.read(ctx, patienceFor(ctx, h.latest.flags), p)
}

func (h *scriptHandle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.own != nil {
		h.own.reader.Close()
	}
	return nil
}

// ownOutput is read in order, whatever the offset, which the writes have moved.
type ownOutput struct {
	job    *job.Job
	reader *job.Reader

	mu      sync.Mutex
	last    byte
	ended   bool
	trailer string // what is left of it
}

func (o *ownOutput) read(ctx, patience context.Context, p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.ended {
		n, err := o.reader.Read(patience, p)
		if n > 0 {
			o.last = p[n-1]
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
			return n, err
		}
		status, _ := o.job.Wait(patience)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		o.reader.Close()
		o.ended, o.trailer = true, trailer(o.job, status, o.last)
	}
	n := copy(p, o.trailer)
	o.trailer = o.trailer[n:]
	return n, nil
}
