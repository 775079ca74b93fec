package sandbox

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
)

// Jobs returns the sandbox's jobs and terminal, for looking at.
func (s *Sandbox) Jobs() *job.Table { return s.jobs }

// NewJob makes a named job.
func (s *Sandbox) NewJob(name string) (*job.Job, error) {
	if err := checkName("job", name); err != nil {
		return nil, err
	}
	return s.jobs.New(name)
}

// StartJob returns at once. Later commands on the sandbox find the job begun.
func (s *Sandbox) StartJob(j *job.Job, options job.Options) error {
	if err := s.CheckRunnable(); err != nil {
		return err
	}
	if err := j.Claim(options); err != nil {
		return err
	}
	s.tellJobStart(j)
	s.doLater(func(ctx context.Context) error {
		s.asker = Asker{Who: options.By, Action: "job-start"}
		if err := s.wake(ctx); err != nil {
			return err
		}
		defaults, err := s.jobDefaults(ctx)
		if err == nil {
			s.jobs.Launch(j, defaults)
		}
		return err
	}, func(err error) { s.jobs.Fail(j, err) })
	return nil
}

// Run makes a numbered job of the inputs and starts it. If before is not nil,
// it sees the job before that can print.
func (s *Sandbox) Run(inputs map[job.Input][]byte, options job.Options, before func(*job.Job)) (*job.Job, error) {
	j, err := s.jobs.New("")
	if err != nil {
		return nil, err
	}
	for input, content := range inputs {
		if err == nil && len(content) > 0 {
			err = j.SetInput(input, content)
		}
	}
	if err == nil {
		if before != nil {
			before(j)
		}
		err = s.StartJob(j, options)
	}
	switch {
	case err == nil:
		return j, nil
	case options.Exec && j.Claim(options) == nil:
		// Or reading exec would give the last script's output as this one's.
		s.jobs.Fail(j, err)
	default:
		s.jobs.Remove(j)
	}
	return nil, err
}

// SignalJob sends a signal to all of a job's processes.
func (s *Sandbox) SignalJob(ctx context.Context, j *job.Job, signal syscall.Signal) error {
	// Waiting for the lock lets a start that came before take effect first.
	if err := s.do(ctx, s.wake); err != nil {
		return err
	}
	client, release, err := s.use(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return j.Signal(ctx, client, signal)
}

// RemoveJob returns at once, and kills the job if it is running.
func (s *Sandbox) RemoveJob(j *job.Job) {
	if !s.jobs.Remove(j) {
		return
	}
	s.doLater(func(ctx context.Context) error {
		if err := s.wake(ctx); err != nil {
			return err
		}
		return s.machine.Ask(ctx, settleTime, func(ctx context.Context) error { return j.Signal(ctx, s.machine.Guest(), syscall.SIGKILL) })
	}, func(err error) { s.warnIf(err, "killing a removed job failed") })
}

func (s *Sandbox) jobEnded(j *job.Job, link *guest.Client) {
	s.touch()
	s.announce(Event{Step: "job", Took: j.Took()})
	if !s.Info().Settings.Autocommit {
		return
	}
	message := fmt.Sprintf("after job %s (%s)", j.Name(), j.Status())
	err := s.do(AskedBy(context.Background(), Asker{Who: j.Starter(), Action: "autocommit"}), func(ctx context.Context) error {
		// A checkout or a stop that came first has left the job's machine behind.
		s.noticeCrash()
		if s.link != link {
			return nil
		}
		began := time.Now()
		if err := s.checkRoom(actor{mostCommits: j.Guest().MostCommits}); err != nil {
			return err
		}
		_, err := s.commit(ctx, message)
		return s.observe("commit", began, err)
	})
	if err != nil {
		s.Report(fmt.Errorf("the autocommit %s failed: %w", message, err))
	}
}

// WriteJob sends input to a running job.
func (s *Sandbox) WriteJob(ctx context.Context, j *job.Job, input []byte) error {
	_, release, err := s.use(ctx)
	if err != nil {
		return err
	}
	// A job that does not read must not hold up a pause.
	release()
	return j.Write(ctx, input)
}

// Type sends keystrokes to the terminal, starting its shell if there is none.
func (s *Sandbox) Type(ctx context.Context, keys []byte) error {
	terminal := s.jobs.Terminal()
	if !s.awake() || terminal.Status().Phase != job.Running {
		err := s.do(ctx, func(ctx context.Context) error {
			if err := s.wake(ctx); err != nil {
				return err
			}
			defaults, err := s.jobDefaults(ctx)
			if err == nil && terminal.Status().Phase != job.Running {
				s.Tell(Happening{Who: s.asker.Who, Action: "job-start", Facts: Facts{"job": terminal.Name(), "terminal": "true"}})
				s.jobs.StartShell(defaults)
				s.jobs.NameStarter(s.asker.Who)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.WriteJob(ctx, terminal, keys)
}

const maxTerminalSide = 1000

// TerminalSize checks the size of a terminal.
func TerminalSize(cols, rows int) (guest.Size, error) {
	if min(cols, rows) < 1 || max(cols, rows) > maxTerminalSide {
		return guest.Size{}, fs.Errorf(syscall.EINVAL, "a terminal has 1 to %d columns and rows, not %d by %d", maxTerminalSide, cols, rows)
	}
	return guest.Size{Cols: uint16(cols), Rows: uint16(rows)}, nil
}

// Resize sizes the terminal.
func (s *Sandbox) Resize(ctx context.Context, size guest.Size) error {
	return s.do(ctx, func(ctx context.Context) error {
		// A paused machine is woken even without a shell, or it would bring
		// its old size back with it.
		if s.record.State != Stopped {
			if err := s.wake(ctx); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		return s.jobs.ResizeTerminal(ctx, size)
	})
}
