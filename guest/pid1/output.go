package pid1

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// terminalBacklog is more than a terminal can hold.
const terminalBacklog = 128 << 10

// An output is stdout or stderr: what the job wrote and the host has not stored.
type output struct {
	ring
	source   *os.File
	complete bool // the ring will get nothing more
}

func (j *job) startPumps() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended && j.stdin == nil && j.takeBacklogs() {
		go j.closePipes()
		return
	}
	for i, pipe := range j.readEnds {
		j.outputs[i].source = pollable(pipe)
	}
	for i := range j.outputs {
		if o := &j.outputs[i]; o.source == nil {
			o.complete = true
		} else {
			go j.pump(o)
		}
	}
	if j.pumping = true; j.ended {
		j.stopPumps()
	}
}

// takeBacklogs spares the pumps to a job that has ended before they began. It
// reports false if the rings can't hold all that the job wrote.
func (j *job) takeBacklogs() bool {
	for i, pipe := range j.readEnds {
		o := &j.outputs[i]
		for left := j.backlog(pipe); left > 0; {
			space := o.space()
			// A job can open its pipe again, and take bytes back.
			stopBlocking(pipe)
			n, _ := unix.Read(pipe, space[:min(left, len(space))])
			if n <= 0 {
				return false
			}
			o.end, left = o.end+int64(n), left-n
		}
	}
	j.outputs[0].complete, j.outputs[1].complete = true, true
	return true
}

func (j *job) closePipes() {
	closeAll(j.writeEnds...)
	for _, pipe := range j.readEnds {
		state := []unix.PollFd{{Fd: int32(pipe)}}
		if _, err := unix.Poll(state, 0); err == nil && state[0].Revents&unix.POLLHUP != 0 {
			closeAll(pipe)
			continue
		}
		go func() {
			source := pollable(pipe)
			discard(source)
			_ = source.Close()
		}()
	}
}

// discard is for what a job has left running, which must get neither SIGPIPE nor a full pipe.
func discard(source *os.File) { _, _ = io.Copy(io.Discard, struct{ io.Reader }{source}) }

func (j *job) pump(o *output) {
	defer func() { _ = o.source.Close() }()
	var err error
	for err == nil {
		_, err = j.collect(o, o.source.Read)
	}
	stillOpen := errors.Is(err, os.ErrDeadlineExceeded)
	if stillOpen {
		_ = o.source.SetReadDeadline(time.Time{}) // it has just been set, so this works too
		stillOpen = j.collectRest(o)
	}
	j.mu.Lock()
	o.complete = true
	j.news.Broadcast()
	j.mu.Unlock()
	if stillOpen {
		discard(o.source)
	}
}

// collect reads once into the ring, when that has room.
func (j *job) collect(o *output, read func([]byte) (int, error)) (int, error) {
	j.mu.Lock()
	space := o.space()
	for ; len(space) == 0; space = o.space() {
		if j.discarding && j.attachment == nil {
			o.forget(o.end)
		} else {
			j.room.Wait()
		}
	}
	j.mu.Unlock()
	n, err := read(space)
	if n > 0 {
		j.mu.Lock()
		o.end += int64(n)
		j.news.Broadcast()
		j.mu.Unlock()
	}
	return n, err
}

// collectRest takes what was written before the job ended. It stops even if a
// process left behind writes without end, and reports whether one may exist.
func (j *job) collectRest(o *output) (stillOpen bool) {
	err := withDescriptor(o.source, func(fd int) error {
		read := func(p []byte) (int, error) { return unix.Read(fd, p) }
		for taken, backlog := 0, -1; ; {
			n, err := j.collect(o, read)
			if err != nil {
				return err
			}
			if n == 0 {
				return io.EOF
			}
			if taken += n; backlog < 0 {
				backlog = taken + j.backlog(fd)
			}
			if taken > backlog {
				return nil
			}
		}
	})
	return err == nil || errors.Is(err, unix.EAGAIN)
}

func (j *job) backlog(fd int) int {
	if j.terminal != nil {
		return terminalBacklog // its own count leaves out bytes that are on their way
	}
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ) // it can't fail on a pipe
	return int(n)
}
