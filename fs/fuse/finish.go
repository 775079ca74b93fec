package fuse

import (
	"context"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/fuse/internal/proc"
)

const (
	// An exiting process can't be killed, so it never waits for Finish to end.
	// It lingers this long at most, so that Finish has begun when its parent
	// moves on.
	exitGrace = 100 * time.Millisecond
	// A child that holds the file only until its exec is given this long.
	execGrace = 100 * time.Millisecond
)

// A finish finds the last close of a Finisher. The kernel flushes at every
// close of every descriptor, and releases only after the last has returned. So
// at each flush /proc is asked whether anyone still holds the file. When in
// doubt the answer is yes, which leaves Finish to the release.
type finish struct {
	finisher fs.Finisher
	lastPID  int // at the open: only later processes can have inherited the file

	mu      sync.Mutex
	threads map[int]int  // the process of each thread that has written
	writers map[int]bool // the opener and the writers: true until seen to let go
	killed  bool
	run     *finishRun
}

type finishRun struct {
	cancel context.CancelFunc
	done   chan struct{}
	status syscall.Errno
}

func newFinish(finisher fs.Finisher, opener int) *finish {
	f := &finish{finisher: finisher, lastPID: proc.LastPID(), threads: map[int]int{}, writers: map[int]bool{}}
	f.noteWriter(opener)
	return f
}

// A writer that can't be seen counts as process 0, which never lets go.
func (f *finish) noteWriter(tid int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	process, known := f.threads[tid]
	if !known {
		thread, _ := proc.ReadThread(tid)
		process = thread.Process
		f.threads[tid] = process
	}
	f.writers[process] = true
}

func (h *handler) flush(c *call, f *openFile, file proc.File) error {
	if early, ok := f.handle.(interface{ Begun() bool }); ok && early.Begun() {
		return nil
	}
	closer, err := proc.ReadThread(c.thread)
	// Parts of /proc block on a process in execve(2), so it must not queue for
	// the lock under which they are read.
	if err != nil || closer.Execing {
		return nil
	}
	run := h.finishIfLast(f, closer, file)
	if run == nil {
		return nil
	}
	var impatience <-chan time.Time
	if closer.Exiting {
		impatience = time.After(exitGrace)
	}
	select {
	case <-impatience:
		return nil
	case <-c.Done():
		run.cancel()
		return syscall.ECANCELED
	case <-run.done:
	}
	if run.status != 0 {
		return run.status
	}
	return nil
}

// finishIfLast returns the run that this close should wait for, if any.
func (h *handler) finishIfLast(open *openFile, closer proc.Thread, file proc.File) *finishRun {
	f := open.finish
	f.mu.Lock()
	defer f.mu.Unlock()
	holding, wrote := f.writers[closer.Process]
	switch {
	case f.run != nil && wrote:
		return f.run
	case f.run != nil || f.killed:
		return nil
	case holding && closer.Killed():
		f.killed = true
		return nil
	case !closer.Exiting:
		if hold, err := file.HeldBy(closer.ID); err != nil || hold != proc.NotHeld {
			return nil
		}
	}
	if wrote {
		f.writers[closer.Process] = false
	}
	for _, holding := range f.writers {
		if holding {
			return nil
		}
	}
	if f.inherited(file) {
		return nil
	}
	h.startFinish(open)
	return f.run
}

// inherited reports whether a process that has not written yet holds the file.
// One look can miss a descriptor that is being moved or handed to a child. But
// the close that ends such a move waits for the lock, so a second look can't.
func (f *finish) inherited(file proc.File) bool {
	deadline := time.Now().Add(execGrace)
	for clearLooks := 0; clearLooks < 2; {
		firmest := proc.NotHeld
		for _, pid := range proc.StartedSince(f.lastPID) {
			hold, _ := file.HeldBy(pid)
			firmest = max(firmest, hold)
		}
		switch {
		case firmest == proc.NotHeld:
			clearLooks++
		case firmest == proc.Held || time.Now().After(deadline):
			return true
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return false
}

func (h *handler) finishAtRelease(open *openFile) {
	f := open.finish
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.run == nil && !f.killed {
		h.startFinish(open)
	}
}

// startFinish is called with the lock held.
func (h *handler) startFinish(open *openFile) {
	ctx, cancel := context.WithCancel(h.mounted)
	run := &finishRun{cancel: cancel, done: make(chan struct{})}
	open.finish.run = run
	open.borrowed.Go(func() {
		defer close(run.done)
		defer cancel()
		err := h.guard(func() error { return open.finish.finisher.Finish(ctx) })
		run.status = syscall.Errno(h.status("finish", open.inode, err))
	})
}
