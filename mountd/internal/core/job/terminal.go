package job

import (
	"context"
	"slices"
	"time"

	"harness/cas"
	"harness/guest"
)

// The terminal is an unlisted job. Each of its shells in turn is a new job to
// the guest, and adds to the same transcript.
const terminalID = "terminal"

// A resize says what size the terminal had from one byte of its transcript on.
type resize struct {
	Offset int64      `json:"offset"`
	Size   guest.Size `json:"size"`
}

const keptResizes = 32

func newTerminal() record {
	return record{ID: terminalID, Name: "pty", Created: time.Now(), Status: Status{Phase: New},
		Resizes: []resize{{Size: guest.Size{Cols: 80, Rows: 24}}}}
}

func (r record) size() guest.Size { return r.Resizes[len(r.Resizes)-1].Size }

// Terminal returns the terminal, whose Stdout is its transcript.
func (t *Table) Terminal() *Job { return t.terminal }

// StartShell launches a login shell on the terminal, unless one is running.
func (t *Table) StartShell(defaults Defaults) {
	j := t.terminal
	if j.Status().Phase == Running {
		return
	}
	// The last shell's pump must be gone before the job is used again.
	_ = j.await(context.Background(), func() bool { return j.process == nil })
	earlier := j.Stdout.span().End
	j.update(func() {
		size := j.record.size()
		j.record.Options, j.record.Earlier = Options{Terminal: &size, Streamed: true}, earlier
		j.record.Status, j.record.Started, j.record.Ended = Status{Phase: Running}, time.Now(), time.Time{}
	})
	j.setFinished(false)
	command, err := j.command(j.snapshot().Options)
	if err != nil {
		t.Fail(j, err)
		return
	}
	j.update(func() { j.claimed = command })
	t.Launch(j, defaults)
}

// FollowTerminal returns a reader of what the terminal prints from now until
// its shell ends.
func (t *Table) FollowTerminal() *Reader {
	t.terminal.Stdout.setFinished(false)
	reader := t.terminal.Stdout.Follow(false)
	reader.skipToEnd()
	return reader
}

// ResizeTerminal sizes the terminal, and tells its shell if there is one.
func (t *Table) ResizeTerminal(ctx context.Context, size guest.Size) error {
	j := t.terminal
	next := resize{Offset: j.Stdout.span().End, Size: size}
	j.update(func() {
		recent := j.record.Resizes[max(0, len(j.record.Resizes)-keptResizes):]
		j.record.Resizes = append(slices.Clone(recent), next)
	})
	t.persist(j)
	if j.Status().Phase != Running {
		return nil
	}
	return j.Resize(ctx, size)
}

// clearTerminal forgets the transcript and keeps the size.
func (t *Table) clearTerminal() error {
	j := t.terminal
	if j.Status().Phase == New {
		return nil
	}
	j.update(func() {
		size := j.record.size()
		j.record = newTerminal()
		j.record.Resizes[0].Size = size
	})
	t.persist(j)
	return j.Stdout.load(t.store, cas.Empty(0), span{})
}
