package agent

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/job"
	"harness/mountd/wire"
)

// The files of a session's folder. The first two are in commits.
const (
	stateFile    = "state"
	eventsFile   = "events"
	progressFile = "progress" // the running turn's Read, written too often to be synced
)

// maxEvents bounds a session's file of events.
const maxEvents = 64 << 20

// state is all of a conversation that the host keeps, but for its events.
type state struct {
	Options  Options `json:"options"`
	Turns    int     `json:"turns"`
	Resume   string  `json:"resume,omitempty"` // the agent's own ID of it
	Cost     float64 `json:"cost,omitempty"`   // as the agent last summed it
	Reply    string  `json:"reply,omitempty"`
	Failure  string  `json:"failure,omitempty"`
	Sequence int64   `json:"sequence"` // of its last event
	Run      *run    `json:"run,omitempty"`
}

// A Session is one conversation with an agent.
type Session struct {
	job.LastRefusal
	team      *Team
	name, dir string

	state
	size     int64 // of its events
	modified time.Time
	turn     *Turn // that follows Run
	removed  bool
}

func (t *Team) newSession(name string) *Session {
	return &Session{team: t, name: name, dir: filepath.Join(t.sessionsDir(), name), modified: time.Now()}
}

func (s *Session) path(file string) string { return filepath.Join(s.dir, file) }

func (s *Session) load() error {
	text, err := os.ReadFile(s.path(stateFile))
	if err == nil {
		err = json.Unmarshal(text, &s.state)
	}
	if info, err := os.Stat(s.path(eventsFile)); err == nil {
		s.size, s.modified = info.Size(), info.ModTime()
	}
	if progress, _ := os.ReadFile(s.path(progressFile)); s.Run != nil && len(progress) > 8 && string(progress[8:]) == s.Run.ID {
		s.Run.Read = int64(binary.BigEndian.Uint64(progress))
	}
	return err
}

func (s *Session) save() error {
	text, err := json.Marshal(s.state)
	if err := errors.Join(err, os.MkdirAll(s.dir, 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(s.path(stateFile), text)
}

func (s *Session) saveProgress() error {
	return writeAt(s.path(progressFile), append(binary.BigEndian.AppendUint64(nil, uint64(s.Run.Read)), s.Run.ID...), 0, false)
}

func (s *Session) checkIdle() error {
	switch {
	case s.removed:
		return fs.Errorf(syscall.ENOENT, "session %s was removed", s.name)
	case s.turn != nil:
		return fs.Errorf(syscall.EBUSY, "session %s is in a turn; wait for its reply, cancel it, or use another session", s.name)
	}
	return nil
}

// stamp gives events their place in the sequence.
func (s *Session) stamp(events []wire.Event) error {
	j := &s.team.journal
	if err := j.open(); err != nil {
		return err
	}
	for i := range events {
		m := &events[i].Message
		j.last = max(j.last, s.Sequence) + 1
		events[i].Timestamp, m.EventID, m.Sequence, m.SessionID = time.Now().UTC(), newID("event"), j.last, s.name
		if s.Sequence = j.last; s.Run != nil {
			m.RunID = s.Run.ID
		}
	}
	return nil
}

// remember adds stamped events to the conversation, which keeps no deltas.
func (s *Session) remember(events []wire.Event) error {
	var text []byte
	for _, event := range events {
		if event.Type != wire.ItemDelta {
			text = append(text, encodeLine(event)...)
		}
	}
	if len(text) == 0 {
		return nil
	}
	err := writeAt(s.path(eventsFile), text, s.size, false)
	if err == nil {
		s.size, s.modified = s.size+int64(len(text)), time.Now()
	}
	return err
}

func (s *Session) publish(events []wire.Event) error {
	defer s.team.notify()
	return s.team.journal.add(events, events[len(events)-1].Type == wire.TurnEnded)
}

// emit adds events to the conversation and to the journal.
func (s *Session) emit(events ...wire.Event) error {
	if len(events) == 0 {
		return nil
	}
	if err := s.stamp(events); err != nil {
		return err
	}
	return errors.Join(s.remember(events), s.publish(events))
}

// announce adds events to the journal alone.
func (s *Session) announce(events ...wire.Event) {
	err := s.stamp(events)
	if err == nil {
		err = s.publish(events)
	}
	s.team.warnIf(err, "storing an agent's event failed")
}

func (s *Session) checkRoom() error {
	if s.size >= maxEvents {
		return fs.Errorf(syscall.EDQUOT, "session %s has %d MiB of events, which is the limit; go on in a new one", s.name, maxEvents>>20)
	}
	return nil
}

func statusEvent(text string) wire.Event {
	return wire.Event{Type: wire.StatusEvent, Message: wire.EventMessage{Content: wire.Text(text)}}
}

// Name returns the session's name.
func (s *Session) Name() string { return s.name }

// Describe tells of the session as it is now.
func (s *Session) Describe() wire.AgentSession {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	options := s.options(Options{})
	described := wire.AgentSession{ID: s.name, Harness: options.Harness, Model: options.Model, Status: "idle", Turns: s.Turns, Reply: s.Reply}
	switch {
	case s.turn != nil && len(s.turn.questions) > 0:
		described.Status, described.RequestID = "waiting", s.turn.questions[0].id
	case s.turn != nil:
		described.Status = "running"
	case s.Failure != "":
		described.Status, described.Error = "error", s.Failure
	}
	return described
}

// Wait returns when the turn that is running, if any, has ended.
func (s *Session) Wait(ctx context.Context) error {
	s.team.mu.Lock()
	turn := s.turn
	s.team.mu.Unlock()
	if turn == nil {
		return nil
	}
	_, err := turn.Wait(ctx)
	return err
}

// StatEvents returns the size of the conversation's events, and when the last came.
func (s *Session) StatEvents() (int64, time.Time) {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	return s.size, s.modified
}

// ReadAt reads the conversation's events, as JSON Lines.
func (s *Session) ReadAt(p []byte, off int64) (int, error) {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	if off >= s.size {
		return 0, io.EOF
	}
	file, err := os.Open(s.path(eventsFile))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(p, off)
}

// Options say how a session's turns run. What is zero is left to the sandbox.
type Options struct {
	Harness  string        `json:"harness,omitempty"`
	Model    string        `json:"model,omitempty"`
	MaxTurns int           `json:"max_turns,omitempty"` // tool calls in a turn
	Timeout  time.Duration `json:"timeout,omitempty"`
}

func (o Options) over(below Options) Options {
	return Options{Harness: cmp.Or(harnessID(o.Harness), below.Harness), Model: cmp.Or(o.Model, below.Model),
		MaxTurns: cmp.Or(o.MaxTurns, below.MaxTurns), Timeout: cmp.Or(o.Timeout, below.Timeout)}
}

const defaultTimeout = 2 * time.Hour

// options returns those that a turn runs with.
func (s *Session) options(asked Options) Options {
	settings := s.team.box.Info().Settings
	options := asked.over(s.Options).over(Options{Harness: s.team.Harness(), Timeout: cmp.Or(settings.Timeout, defaultTimeout)})
	if options.Model == "" && options.Harness == s.team.Harness() { // another would not know the model
		options.Model = settings.Agent.Model
	}
	return options
}

func (s *Session) checkOptions(asked Options) error {
	if asked.MaxTurns < 0 || asked.Timeout < 0 {
		return fs.Errorf(syscall.EINVAL, "neither max_turns nor the timeout may be negative")
	}
	if id := harnessID(asked.Harness); id != "" && id != s.Options.Harness && s.Resume != "" {
		return fs.Errorf(syscall.EINVAL, "session %s is a conversation with %s; give %.40q a session of its own", s.name, s.Options.Harness, id)
	}
	return checkModel(asked.Model)
}

// Set changes the options of later turns, where those given are not zero.
func (s *Session) Set(options Options) error {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	if err := cmp.Or(s.checkIdle(), s.checkOptions(options), s.team.service.CheckHarness(options.Harness)); err != nil {
		return err
	}
	s.Options = options.over(s.Options)
	return s.save()
}
