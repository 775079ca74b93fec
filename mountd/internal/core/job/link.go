package job

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"harness/guest"
)

// A link is the table's use of one guest client, from Connect to Disconnect.
type link struct {
	ctx    context.Context
	cancel context.CancelFunc
	client *guest.Client
	pumps  sync.WaitGroup
}

// Connect takes up the running jobs that a woken guest still holds. The others
// are lost.
func (t *Table) Connect(client *guest.Client, held []string) {
	l := &link{client: client}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	t.link = l
	for _, j := range t.inGuest() {
		r := j.snapshot()
		at := slices.Index(held, r.GuestID)
		if at < 0 {
			t.finish(j, Status{Phase: Lost}, nil)
			continue
		}
		held = slices.Delete(held, at, at+1)
		t.run(l, j, func() (*guest.Job, error) {
			return client.Attach(l.ctx, r.GuestID, j.Stdout.span().End-r.Earlier, j.Stderr.span().End)
		})
	}
	for _, id := range held {
		client.Release(id)
	}
}

// Disconnect closes the guest client. Running jobs stay so until Restore,
// Connect or LoseAll decides their fate.
func (t *Table) Disconnect() {
	if l := t.link; l != nil {
		t.link = nil
		l.cancel()
		_ = l.client.Close()
		l.pumps.Wait()
	}
}

// LoseAll ends the jobs of a machine that is gone.
func (t *Table) LoseAll() {
	for _, j := range t.inGuest() {
		t.finish(j, Status{Phase: Lost}, nil)
	}
}

// inGuest leaves out the running jobs that still wait for Launch.
func (t *Table) inGuest() []*Job {
	return slices.DeleteFunc(t.all(), func(j *Job) bool { return !j.snapshot().inGuest() })
}

func (r record) inGuest() bool { return r.Status.Phase == Running && r.GuestID != "" }

// Launch asks the connected guest to run a claimed job, and does not wait.
func (t *Table) Launch(j *Job, defaults Defaults) {
	command := j.takeClaimed()
	command.ID = rand.Text()
	if j.snapshot().Options.Service {
		defaults.Timeout = 0
	}
	defaults.fill(&command)
	j.update(func() { j.record.GuestID, j.record.Options.Args, j.record.Options.Env = command.ID, nil, nil })
	l := t.link
	t.run(l, j, func() (*guest.Job, error) { return l.client.Start(l.ctx, command) })
	runtime.Gosched() // the guest hears first, and works while this writes
	t.log.Info("job started", "job", j.Name())
	t.persist(j)
	t.prepareNext()
}

func (j *Job) takeClaimed() (command guest.Command) {
	j.update(func() { command, j.claimed = j.claimed, guest.Command{} })
	return command
}

// Fail ends a claimed job that could not be launched.
func (t *Table) Fail(j *Job, err error) {
	j.takeClaimed()
	t.finish(j, Status{Phase: Failed, Reason: firstLine(err.Error())}, nil)
}

// run pumps a job's streams until it ends or the link does.
func (t *Table) run(l *link, j *Job, open func() (*guest.Job, error)) {
	j.update(func() { j.starting = true })
	l.pumps.Go(func() {
		process, err := open()
		isProcess := err == nil && j.Process() != nil
		j.update(func() {
			j.process, j.starting = process, false
			if isProcess {
				j.record.PID = process.PID()
			}
		})
		defer j.update(func() { j.process = nil })
		if err != nil {
			if l.ctx.Err() == nil {
				t.Fail(j, err)
			}
			return
		}
		if isProcess {
			t.persist(j)
		}
		go j.feed(process)
		exit, err := process.Copy(outputWriter{l.ctx, j.Stdout, t.store.Room}, outputWriter{l.ctx, j.Stderr, t.store.Room})
		switch {
		case err == nil:
			t.finish(j, statusOf(exit), l.client)
		case l.ctx.Err() == nil:
			t.finish(j, Status{Phase: Lost}, nil)
		}
	})
}

// feed sends what the guest still lacks of the stdin file. Errors mean that
// the job has closed its input or the link is gone, and neither is a failure.
func (j *Job) feed(process *guest.Job) {
	j.mu.Lock()
	options, client := j.record.Options, j.client || j.record.Options.Process != nil && !j.record.InputClosed
	j.mu.Unlock()
	if client || options.Terminal != nil {
		return
	}
	file, err := os.Open(j.InputPath(Stdin))
	if err == nil {
		defer file.Close()
		_, _ = io.Copy(process, io.NewSectionReader(file, process.InputOffset(), Stdin.Limit()))
	}
	if err == nil || options.Streamed {
		_ = process.CloseInput()
	}
}

// finish is given the client of the guest that reported the end, if one did.
func (t *Table) finish(j *Job, status Status, reporter *guest.Client) {
	callHook := reporter != nil && j != t.terminal
	var r record
	var removed bool
	if t.Ending != nil {
		t.Ending(j, status, time.Since(j.snapshot().Started))
	}
	j.setFinished(true)
	j.update(func() {
		j.record.Status, j.record.Ended, j.settling, j.started = status, time.Now(), callHook, false
		r, removed = j.record, j.removed
	})
	if reporter != nil {
		// The host knows first, so that no capture finds the job running here
		// and forgotten there.
		reporter.Release(r.GuestID)
	}
	if callHook {
		// The hook may wait for the table's owner, who may wait for this pump.
		go func() {
			t.ended(j, reporter)
			j.update(func() { j.settling = false })
		}()
	}
	runtime.Gosched() // those who wait hear first
	t.log.Info("job ended", "job", r.Name, "status", status.Phase, "number", status.Number, "took", r.Ended.Sub(r.Started))
	if removed {
		t.Remove(j)
		return
	}
	j.unpin()
	t.persist(j)
	t.expire()
}

func (t *Table) persist(j *Job) {
	if err := j.persist(); err != nil && !os.IsNotExist(err) {
		t.log.Warn("recording a job failed", "job", j.Name(), "error", err)
	}
}

// Settle waits until the guest has answered every start, so that a capture
// finds each job either begun or not asked for.
func (t *Table) Settle(ctx context.Context) {
	for _, j := range t.inGuest() {
		_ = j.await(ctx, func() bool { return !j.starting })
	}
}
