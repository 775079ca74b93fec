package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"harness/fs"
)

// A State is the word that users see for what a machine is doing. The record
// stores the same words.
type State string

// The words for states.
const (
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
)

// A Status says whether a sandbox can be used.
type Status string

// The statuses.
const (
	Starting Status = "starting"
	Ready    Status = "ready"
	Broken   Status = "error"
)

// A state is where a sandbox is in its life. It changes only in enter.
type state string

const (
	// Between commands, a sandbox has a machine in these two states and no other.
	running state = "running"
	silent  state = "silent" // its guest does not answer

	paused      state = "paused"
	stopped     state = "stopped"
	failed      state = "failed"      // its machine ended by itself, or did not boot
	stuck       state = "stuck"       // it is saved as if paused, and did not resume
	interrupted state = "interrupted" // it was running when the last daemon died

	// These last no longer than one command.
	creating  state = "creating"
	booting   state = "booting"
	restoring state = "restoring"
	halting   state = "halting" // closed to use, while its machine is saved or ended

	// In these no command runs.
	unmade  state = "unmade" // its creation failed, and it stays only to say why
	closed  state = "closed" // its daemon is shutting down
	removed state = "removed"
)

// transitions says what users see of each state, and which states may follow it.
var transitions = map[state]struct {
	shown  State // empty for the record's
	status Status
	next   []state
}{
	creating:    {Running, Starting, []state{running, booting, stuck, failed, unmade}},
	booting:     {Running, Starting, []state{running, stuck, failed}},
	restoring:   {Running, Ready, []state{running, stuck, failed}},
	running:     {Running, Ready, []state{silent, halting}},
	silent:      {Running, Broken, []state{running, halting}},
	halting:     {Running, Ready, []state{running, silent, paused, stopped, booting, restoring, failed, closed, removed}},
	paused:      {Paused, Ready, []state{booting, restoring, stopped, stuck, closed, removed}},
	stuck:       {Paused, Broken, []state{booting, restoring, stopped, stuck, closed, removed, unmade}},
	stopped:     {Stopped, Ready, []state{booting, restoring, stopped, failed, closed, removed}},
	failed:      {Stopped, Broken, []state{booting, restoring, stopped, failed, closed, removed, unmade}},
	interrupted: {Running, Starting, []state{booting, failed, closed, removed}},
	unmade:      {Stopped, Broken, []state{removed}},
	closed:      {"", Ready, []state{removed}},
	removed:     {Stopped, Broken, nil},
}

// loadedState is that of a sandbox which a daemon finds in the store.
func loadedState(stored State) state {
	switch stored {
	case Paused:
		return paused
	case Stopped:
		return stopped
	default:
		return interrupted
	}
}

func (st state) hasGuest() bool { return st == running || st == silent }
func (st state) isSaved() bool  { return st == paused || st == stuck }
func (st state) isFinal() bool  { return st == unmade || st == closed || st == removed }

// ErrTransition is a change of state that the table does not have. Every command
// checks the state first, so this is a fault of the core's own.
var ErrTransition = fs.Errorf(syscall.EIO, "that change of state is illegal")

// enter changes the state, or refuses to. Why is the error that the new state
// gives to callers, if it has one. The caller holds the command lock.
func (s *Sandbox) enter(next state, why error) error {
	if !slices.Contains(transitions[s.state].next, next) {
		err := fmt.Errorf("sandbox %s is %s, and cannot become %s: %w", s.Name(), s.state, next, ErrTransition)
		s.log.Error("a change of state was refused", "error", err)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.why = next, why
	// A full disk is no fault of the machine, which must start as soon as there is room.
	if (next == failed || next == stuck) && !lacksRoom(why) {
		s.breaker.note(time.Now())
	}
	return nil
}

// fail marks a sandbox that has no machine as broken, and returns err.
func (s *Sandbox) fail(err error) error {
	s.noteFailure(err)
	if s.record.State == Paused {
		return cmp.Or(s.enter(stuck, err), err)
	}
	return cmp.Or(s.enter(failed, err), err)
}

func (s *Sandbox) noteFailure(err error) {
	s.log.Error("sandbox failed", "error", err)
	s.Report(err)
	s.console.noteFailure(err)
}

// CheckRunnable refuses, without waiting, a sandbox that use would not wake.
func (s *Sandbox) CheckRunnable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.state {
	case stopped:
		return s.errStopped()
	case failed, stuck:
		return s.breaker.check(time.Now())
	default:
		return s.why
	}
}

func (s *Sandbox) errStopped() error {
	return fs.Errorf(syscall.EHOSTDOWN, "sandbox %s is stopped; start it first", s.Name())
}
