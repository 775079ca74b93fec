package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/guard"
	"harness/mountd/internal/feature/agent/transcript"
	"harness/mountd/wire"
)

// A run is what is kept of a turn that has not ended.
type run struct {
	ID       string    `json:"id"` // also its job's name
	Subject  string    `json:"subject"`
	Began    time.Time `json:"began"`
	MaxCalls int       `json:"max_calls,omitempty"`
	Calls    int       `json:"calls,omitempty"`
	Read     int64     `json:"read,omitempty"` // how much of the job's output has become events

	// Concluded says that only the commit is left to do.
	Concluded bool          `json:"concluded,omitempty"`
	Cost      float64       `json:"cost,omitempty"`
	Took      time.Duration `json:"took,omitempty"`
}

// A Turn is one prompt, on its way to a reply.
type Turn struct {
	ID    string
	After int64 // a sequence before its first event

	session   *Session
	tools     guard.Tools
	questions []*question
	// life ends when the turn is no longer this daemon's to follow. going ends
	// with it, or before it when the agent is to be stopped for some cause.
	life, going context.Context
	leave       context.CancelFunc
	stop        context.CancelCauseFunc

	concluded, done chan struct{}
	reply           wire.Reply
}

func (s *Session) newTurn() *Turn {
	t := &Turn{ID: s.Run.ID, After: s.team.journal.last, session: s, concluded: make(chan struct{}), done: make(chan struct{})}
	t.life, t.leave = context.WithCancel(s.team.service.life)
	t.going, t.stop = context.WithCancelCause(t.life)
	s.turn = t
	return t
}

// Done is closed when the turn's last event is in the journal.
func (t *Turn) Done() <-chan struct{} { return t.done }

// Wait returns when the turn has ended, well or not.
func (t *Turn) Wait(ctx context.Context) (wire.Reply, error) {
	select {
	case <-t.done:
		return t.reply, nil
	case <-ctx.Done():
		return wire.Reply{}, ctx.Err()
	}
}

// Cancel stops the agent of the running turn, which then ends like any other.
func (s *Session) Cancel() error {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	if s.turn == nil {
		return fs.Errorf(syscall.ESRCH, "session %s is not in a turn", s.name)
	}
	s.turn.stop(errors.New("the turn was cancelled"))
	return nil
}

// ifCurrent runs change with the lock held, unless a checkout has left the turn behind.
func (t *Turn) ifCurrent(change func(*Session)) {
	s := t.session
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	if s.turn == t {
		change(s)
	}
}

func (t *Turn) report(text string) {
	t.ifCurrent(func(s *Session) { s.team.warnIf(s.emit(statusEvent(text)), "storing an agent's event failed") })
}

// resume takes up a turn that another daemon, or the maker of a commit, was following.
func (s *Session) resume() {
	if s.Run == nil {
		return
	}
	t, box, concluded := s.newTurn(), s.team.box, s.Run.Concluded
	h, err := s.team.service.Catalog.Get(s.Options.Harness)
	t.tools = h.Tools
	if concluded {
		close(t.concluded)
	}
	s.team.service.spawn(func() {
		// The job's output is put back by the command that is under way.
		if box.Settle(t.life) != nil {
			return
		}
		if concluded {
			t.commit()
			return
		}
		j, missing := box.Jobs().Get(t.ID)
		if missing != nil {
			err = errors.New("the daemon ended before the agent had started; give the prompt again")
		}
		t.conduct(j, h.Parser, err)
	})
}

var conversationPattern = regexp.MustCompile(`^\w[\w.:-]*$`)

// conduct follows a job to the end of its turn. With an error there is no job.
func (t *Turn) conduct(j *job.Job, format string, err error) {
	var result transcript.Result
	ran := err == nil
	if ran {
		result, err = t.follow(j, format)
	} else {
		err = cmp.Or(context.Cause(t.going), err)
	}
	if t.life.Err() != nil {
		if j != nil && t.session.team.service.life.Err() == nil {
			t.discard(j)
		}
		return
	}
	t.ifCurrent(func(s *Session) {
		if s.Reply = result.Reply; conversationPattern.MatchString(result.Conversation) {
			s.Resume = result.Conversation
		}
		if cost := result.Cost; cost > 0 && cost < 1e9 {
			if s.Run.Cost = cost; result.CostIsTotal && cost >= s.Cost {
				s.Run.Cost -= s.Cost
			}
			s.Cost = cost
		}
		if s.conclude(err); !ran {
			s.end("", nil)
		}
	})
	if ran {
		t.commit()
	}
}

// discard kills a job that started only after the checkout that left its turn behind.
func (t *Turn) discard(j *job.Job) {
	s := t.session
	if s.team.box.Settle(s.team.service.life) != nil {
		return
	}
	s.team.mu.Lock()
	wanted := s.turn != nil && s.turn.ID == t.ID
	s.team.mu.Unlock()
	if !wanted && j.Status().Phase == job.Running {
		s.team.box.RemoveJob(j)
	}
}

// conclude notes how the agent's work ended.
func (s *Session) conclude(err error) {
	s.Run.Concluded, s.Run.Took = true, time.Since(s.Run.Began)
	s.turn.stop(errors.New("the turn has ended"))
	close(s.turn.concluded)
	s.team.warnIf(errors.Join(s.noteFailure(err), s.save()), "storing an agent's session failed")
}

func errorEvent(text string) wire.Event {
	return wire.Event{Type: wire.ErrorEvent, Message: wire.EventMessage{ErrorMessage: text}}
}

func (s *Session) noteFailure(err error) error {
	if err == nil {
		return nil
	}
	s.Failure = cmp.Or(s.Failure, err.Error())
	return s.emit(errorEvent(err.Error()))
}

func (t *Turn) commit() {
	var message string
	t.ifCurrent(func(s *Session) { message = fmt.Sprintf("agent %s, turn %d: %s", s.name, s.Turns, s.Run.Subject) })
	if t.life.Err() != nil {
		return
	}
	ctx := sandbox.AskedBy(t.life, sandbox.Asker{Who: "agent:" + t.session.Name(), Action: "turn"})
	commit, err := t.session.team.box.Commit(ctx, sandbox.CommitOptions{Message: message})
	t.ifCurrent(func(s *Session) {
		if err == nil {
			s.end(commit.ID.String(), nil)
		} else if t.life.Err() == nil {
			s.end("", fmt.Errorf("the turn was not committed: %w", err))
		}
	})
}

func (s *Session) endedEvent(commit string) wire.Event {
	return wire.Event{Type: wire.TurnEnded, Message: wire.EventMessage{Content: wire.Text(s.Reply), ErrorMessage: s.Failure,
		CostUSD: s.Run.Cost, DurationMS: s.Run.Took.Milliseconds(), Commit: commit}}
}

// end comes after the commit, so that whoever sees turn.ended finds that.
func (s *Session) end(commit string, err error) {
	err = errors.Join(s.noteFailure(err), s.emit(s.endedEvent(commit)))
	s.release(commit)
	s.team.warnIf(errors.Join(err, s.save()), "storing an agent's session failed")
}

// abandon ends, for its readers, a turn whose conversation is going away.
func (s *Session) abandon(why string) {
	if s.turn != nil {
		s.Failure, s.Run.Took = why, time.Since(s.Run.Began)
		s.announce(errorEvent(why), s.endedEvent(""))
		s.release("")
	}
}

func (s *Session) release(commit string) {
	t := s.turn
	t.reply = wire.Reply{Text: s.Reply, ConversationID: s.name, RunID: t.ID, Commit: commit,
		CostUSD: s.Run.Cost, DurationMS: s.Run.Took.Milliseconds(), ErrorMessage: s.Failure}
	s.Run, s.turn = nil, nil
	t.leave()
	close(t.done)
}
