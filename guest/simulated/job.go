package simulated

import (
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// pipeSize is how much input a job may leave unread before the host must wait.
const pipeSize = 64 << 10

// A job is one script, and where it has got to.
type job struct {
	ID     string
	Number uint64
	Token  uint64 // counts attachments

	Script           script
	Next             int // the step to run
	Status           int // of the last one
	WakeAt, Deadline time.Duration

	Input         []byte
	InputOpen     bool
	InputReceived int64
	Outputs       [2]output
	Merge         bool

	Ended, Released bool
	Exit            protocol.Exit
}

// An output holds what the host has not yet stored.
type output struct {
	Start int64
	Data  []byte
}

func (o *output) forget(before int64) {
	n := min(max(before-o.Start, 0), int64(len(o.Data)))
	o.Start, o.Data = o.Start+n, o.Data[n:]
}

func (g *Guest) start(request *protocol.Start) (*job, error) {
	if request.Terminal || len(request.Args)+len(request.Script) == 0 {
		return nil, fs.Errorf(syscall.ENOSYS, "a simulated guest has no terminals and no login shell")
	}
	if old := g.held(request.ID); old != nil {
		if !old.Ended {
			return nil, fs.Errorf(syscall.EEXIST, "job %s is still running", request.ID)
		}
		old.Released = true
	}
	parsed, err := scriptOf(request.Args, string(request.Script))
	if err != nil {
		return nil, err
	}
	g.LastJob++
	j := &job{ID: request.ID, Number: g.LastJob, Script: parsed, InputOpen: request.Stdin, Merge: request.Merge}
	if request.Timeout > 0 {
		j.Deadline = g.Uptime + request.Timeout
	}
	g.Jobs = append(g.Jobs, j)
	return j, nil
}

func (g *Guest) findJob(matches func(*job) bool) *job {
	if at := slices.IndexFunc(g.Jobs, matches); at >= 0 {
		return g.Jobs[at]
	}
	return nil
}

func (g *Guest) held(id string) *job {
	return g.findJob(func(j *job) bool { return j.ID == id && !j.Released })
}

// jobOf returns nil for a stream that a later attachment has replaced.
func (g *Guest) jobOf(s *stream) *job {
	return g.findJob(func(j *job) bool { return j.Number == s.Job && j.Token == s.Token })
}

// signal knows no handlers: any signal but 0 ends the job.
func (g *Guest) signal(id string, signal syscall.Signal) error {
	j := g.findJob(func(j *job) bool { return j.ID == id && !j.Ended })
	if j == nil {
		return fs.Errorf(syscall.ESRCH, "job %s has no processes left to signal", id)
	}
	if signal != 0 {
		j.end(protocol.Exit{Signal: uint8(signal)})
	}
	return nil
}

func (j *job) end(exit protocol.Exit) {
	if !j.Ended {
		j.Ended, j.Exit, j.Input = true, exit, nil
	}
}

func (j *job) attach(s *stream, from protocol.Offsets) {
	j.Token++
	s.Job, s.Token = j.Number, j.Token
	for i := range j.Outputs {
		j.Outputs[i].forget(from[i])
		s.Sent[i] = j.Outputs[i].Start
	}
	s.send(protocol.Answer, &protocol.Reply{Token: j.Token, PID: uint32(j.Number), Input: j.InputReceived, From: s.Sent})
}

func (g *Guest) tellJob(s *stream, kind protocol.Kind, body []byte) {
	j := g.jobOf(s)
	switch {
	case j == nil:
	case kind == protocol.Stored:
		var stored protocol.Offsets
		g.panicIf(protocol.Decode(body, &stored))
		for i := range j.Outputs {
			j.Outputs[i].forget(stored[i])
		}
	case kind == protocol.Abandon:
		j.end(protocol.Exit{Signal: uint8(syscall.SIGKILL)})
		j.Released = true
	case kind == protocol.Input && j.InputOpen && !j.Ended:
		j.Input, j.InputReceived = append(j.Input, body...), j.InputReceived+int64(len(body))
	case kind == protocol.InputEnd:
		j.InputOpen = false
	}
}

func (g *Guest) backedUp(s *stream) bool {
	j := g.jobOf(s)
	return s.Purpose == protocol.OpenInput && j != nil && len(j.Input) > pipeSize
}

// reportJob sends a job's new output, and its exit once all of that has gone.
func (g *Guest) reportJob(s *stream) {
	if s.Closing || s.Purpose != protocol.OpenStart && s.Purpose != protocol.OpenAttach {
		return
	}
	j := g.jobOf(s)
	if j == nil {
		s.Closing = true
		return
	}
	finished := j.Ended
	for i, o := range j.Outputs {
		due := o.Data[s.Sent[i]-o.Start : min(len(o.Data), protocol.OutputWindow)]
		for part := range slices.Chunk(due, protocol.MaxBody) {
			s.Out = append(protocol.AppendHeader(s.Out, protocol.Stdout+protocol.Kind(i), len(part)), part...)
		}
		s.Sent[i] += int64(len(due))
		finished = finished && len(o.Data) <= protocol.OutputWindow
	}
	if finished {
		s.send(protocol.Exited, &j.Exit)
		s.Closing = true
	}
}

// runJobs gives each job one step, and returns how soon one can take another.
func (g *Guest) runJobs() time.Duration {
	g.Jobs = slices.DeleteFunc(g.Jobs, func(j *job) bool { return j.Ended && j.Released })
	next := Idle
	for _, j := range g.Jobs {
		if j.Deadline > 0 && g.Uptime >= j.Deadline {
			j.end(protocol.Exit{Signal: uint8(syscall.SIGKILL), TimedOut: true})
		}
		if j.Ended || g.Frozen {
			continue
		}
		if j.Deadline > 0 {
			next = min(next, j.Deadline-g.Uptime)
		}
		blocked := !j.Released && max(len(j.Outputs[0].Data), len(j.Outputs[1].Data)) > protocol.OutputWindow
		if j.WakeAt > g.Uptime {
			next = min(next, j.WakeAt-g.Uptime)
		} else if !blocked && g.step(j) {
			next = 0
		}
	}
	return next
}
