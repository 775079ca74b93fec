package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"harness/mountd/internal/core/job"
	"harness/mountd/internal/feature/agent/transcript"
	"harness/mountd/wire"
)

// An agent that is to stop gets graceTime after SIGTERM. Its turn ends after
// lastChance even if the guest says nothing.
const (
	graceTime  = 5 * time.Second
	lastChance = time.Minute
)

// A follower turns a job's output into events. It always parses from the start,
// and holds back the events of what the session has read before.
type follower struct {
	turn    *Turn
	parser  *transcript.Parser
	offset  int64 // of the start of partial
	partial []byte
	cut     bool // the start of the output is gone, and so is that of this line
}

func (t *Turn) follow(j *job.Job, format string) (transcript.Result, error) {
	parser, err := transcript.New(format)
	if err != nil {
		return transcript.Result{}, err
	}
	ctx, giveUp := context.WithCancel(t.life)
	defer giveUp()
	defer context.AfterFunc(t.going, func() {
		defer giveUp()
		t.kill(ctx, j)
	})()
	output := j.Stdout.Follow(true)
	defer output.Close()
	f := follower{turn: t, parser: parser, offset: j.Stdout.Dropped(), cut: j.Stdout.Dropped() > 0}
	for buffer, broken := make([]byte, 64<<10), false; ; {
		n, err := output.Read(ctx, buffer)
		if err != nil {
			if !errors.Is(err, io.EOF) {
				t.stop(err)
			}
			break
		}
		if !broken {
			if err := f.take(buffer[:n]); err != nil {
				t.stop(err)
				broken = true
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	status := awaitEnd(ctx, j)
	cause := context.Cause(t.going)
	var lastErr error
	if cause == nil && len(f.partial) > 0 {
		lastErr = f.take([]byte("\n"))
	}
	lastErr = cmp.Or(lastErr, f.deliver(parser.End(), f.offset+1))
	return parser.Result, cmp.Or(cause, failureOf(j, status, parser.Result), lastErr, unfinished(j, parser.Result))
}

// awaitEnd does not wait for an autocommit as Job.Wait would, since that waits for us.
func awaitEnd(ctx context.Context, j *job.Job) job.Status {
	for !j.Status().Ended() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return j.Status()
}

// kill returns when ctx ends, or when there is no hope that the job will.
func (t *Turn) kill(ctx context.Context, j *job.Job) {
	ctx, cancel := context.WithTimeout(ctx, lastChance)
	defer cancel()
	for signal := syscall.SIGTERM; ctx.Err() == nil; signal = syscall.SIGKILL {
		_ = t.session.team.box.SignalJob(ctx, j, signal) // it may have ended by itself
		select {
		case <-ctx.Done():
		case <-time.After(graceTime):
		}
	}
}

func (f *follower) take(output []byte) error {
	var events []wire.Event
	var read int64
	f.turn.ifCurrent(func(s *Session) { read = s.Run.Read })
	for {
		line, rest, whole := bytes.Cut(output, []byte("\n"))
		if f.partial, output = append(f.partial, line...), rest; len(f.partial) > transcript.MaxLine {
			return cmp.Or(f.deliver(events, f.offset), fmt.Errorf("the agent printed a line of more than %d MiB", transcript.MaxLine>>20))
		}
		if !whole {
			return f.deliver(events, f.offset)
		}
		more, err := f.parser.Line(f.partial)
		if err != nil && !f.cut {
			return cmp.Or(f.deliver(events, f.offset), err)
		}
		if f.offset += int64(len(f.partial)) + 1; f.offset > read {
			events = append(events, more...)
		}
		f.partial, f.cut = f.partial[:0], false
	}
}

// deliver emits the events of the output before an offset.
func (f *follower) deliver(events []wire.Event, offset int64) (err error) {
	t := f.turn
	for i := range events {
		m := &events[i].Message
		if m.ItemID != "" {
			m.ItemID = t.ID + "." + m.ItemID
		}
		if tool := m.Part().ToolName; tool != "" {
			m.ToolKind = t.tools.Kind(tool)
		}
	}
	t.ifCurrent(func(s *Session) {
		if len(events) == 0 || t.life.Err() != nil {
			return
		}
		if err = s.checkRoom(); err == nil {
			s.Run.Read = max(s.Run.Read, offset)
			err = errors.Join(s.emit(events...), s.saveProgress())
		}
	})
	return err
}

func failureOf(j *job.Job, status job.Status, result transcript.Result) error {
	switch {
	case status.Phase == job.TimedOut:
		return errors.New("the turn ran out of time; give it a longer timeout")
	case status.Phase == job.Lost:
		return errors.New("the agent was lost with its machine, which stopped or crashed")
	case result.Failure != "":
		return errors.New(result.Failure)
	case status.ExitCode() != 0:
		return fmt.Errorf("the agent failed (%s)%s", status, lastWords(j))
	}
	return nil
}

func unfinished(j *job.Job, result transcript.Result) error {
	if result.Unfinished {
		return fmt.Errorf("the agent ended without finishing its turn%s", lastWords(j))
	}
	return nil
}

func lastWords(j *job.Job) string {
	stderr, end := j.Stderr.Open(), make([]byte, 1000)
	n, _ := stderr.Read(end, max(0, stderr.Size()-int64(len(end))))
	if said := bytes.TrimSpace(end[:n]); len(said) > 0 {
		return fmt.Sprintf(", and said %q", strings.ToValidUTF8(string(said), ""))
	}
	return ""
}
