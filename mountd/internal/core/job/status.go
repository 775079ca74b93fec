package job

import (
	"fmt"

	"harness/guest"
)

// A Phase is the first word of a job's status.
type Phase string

// The phases. All but New and Running mean that the job has ended.
const (
	New      Phase = "new"
	Running  Phase = "running"
	Exited   Phase = "exit"
	Signaled Phase = "signal"
	TimedOut Phase = "timeout"
	Lost     Phase = "lost"
	Failed   Phase = "error"
)

// A Status says how far a job has come.
type Status struct {
	Phase  Phase  `json:"phase"`
	Number int    `json:"number,omitempty"` // the exit code or the signal
	Reason string `json:"reason,omitempty"` // why it Failed
}

// Ended reports whether the job is over.
func (s Status) Ended() bool { return s.Phase != New && s.Phase != Running }

func (s Status) String() string {
	switch s.Phase {
	case Exited, Signaled:
		return fmt.Sprintf("%s %d", s.Phase, s.Number)
	case Failed:
		return fmt.Sprintf("%s %s", s.Phase, s.Reason)
	default:
		return string(s.Phase)
	}
}

// ExitCode is the code that a local command would have ended with: 128+N for a
// signal, 124 for a timeout, and 125 when the fault is harness's.
func (s Status) ExitCode() int {
	switch s.Phase {
	case Exited:
		return s.Number
	case Signaled:
		return 128 + s.Number
	case TimedOut:
		return 124
	default:
		return 125
	}
}

func statusOf(exit guest.Exit) Status {
	switch {
	case exit.TimedOut:
		return Status{Phase: TimedOut}
	case exit.Signal != 0:
		return Status{Phase: Signaled, Number: int(exit.Signal)}
	default:
		return Status{Phase: Exited, Number: exit.Code}
	}
}
