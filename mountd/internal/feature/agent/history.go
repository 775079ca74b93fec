package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// A commit holds a session's files as agents/SESSION/FILE.
func keptName(session, file string) string { return session + "/" + file }

// Save implements sandbox.Extension.
func (v *Service) Save(box sandbox.Handle) (sandbox.HostState, func(), error) {
	t := v.teamOf(box)
	if t == nil {
		return nil, nil, nil
	}
	t.awaitConclusions()
	t.mu.Lock()
	defer t.mu.Unlock()
	files := sandbox.HostState{}
	var opened []*os.File
	done := func() {
		for _, file := range opened {
			_ = file.Close()
		}
	}
	for name, s := range t.sessions {
		text, err := json.Marshal(s.state)
		if err != nil {
			return nil, done, err
		}
		files[keptName(name, stateFile)] = io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text)))
		if s.size == 0 {
			continue
		}
		events, err := os.Open(s.path(eventsFile))
		if err != nil {
			return nil, done, err
		}
		opened, files[keptName(name, eventsFile)] = append(opened, events), io.NewSectionReader(events, 0, s.size)
	}
	return files, done, nil
}

// awaitConclusions lets the turns whose jobs have ended read the rest of the
// output, as a commit holds no such job.
func (t *Team) awaitConclusions() {
	var waits []chan struct{}
	t.mu.Lock()
	for _, s := range t.sessions {
		if s.turn == nil {
			continue
		}
		if j, err := t.box.Jobs().Get(s.turn.ID); err == nil && j.Status().Ended() {
			waits = append(waits, s.turn.concluded)
		}
	}
	t.mu.Unlock()
	patience := time.After(time.Second)
	for _, concluded := range waits {
		select {
		case <-concluded:
		case <-patience:
			return
		}
	}
}

// Rewind implements sandbox.Extension. A session that the commit lacks stays,
// with no conversation.
func (v *Service) Rewind(box sandbox.Handle, move sandbox.Move) (err error) {
	t, files, jobs := v.teamOf(box), move.State, move.Jobs
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for kept := range files {
		name := path.Dir(kept)
		// The commit may have come from another host.
		if t.sessions[name] == nil && sandbox.CheckSessionName(name) == nil && len(t.sessions) < maxSessions {
			t.sessions[name] = t.newSession(name)
		}
	}
	for name, s := range t.sessions {
		err = errors.Join(err, s.rewind(files[keptName(name, stateFile)], files[keptName(name, eventsFile)], jobs))
	}
	return err
}

func readKept(file *io.SectionReader) ([]byte, error) {
	const limit = 2 * maxEvents // the last events may pass maxEvents
	switch {
	case file == nil:
		return nil, nil
	case file.Size() > limit:
		return nil, errors.New("a session in the commit is too large")
	}
	return io.ReadAll(file)
}

func (s *Session) rewind(keptState, keptEvents *io.SectionReader, jobs []string) error {
	if keptState == nil && s.Turns == 0 {
		return nil
	}
	s.abandon("a checkout left the turn behind")
	restored := state{Options: s.Options}
	text, stateErr := readKept(keptState)
	events, eventsErr := readKept(keptEvents)
	if len(text) > 0 {
		restored = state{}
		stateErr = json.Unmarshal(text, &restored)
	}
	if err := errors.Join(stateErr, eventsErr, os.MkdirAll(s.dir, 0o700)); err != nil {
		return err
	}
	if err := atomicfile.Write(s.path(eventsFile), events); err != nil {
		return err
	}
	_ = os.Remove(s.path(progressFile)) // there need be none
	s.state, s.size, s.modified = restored, int64(len(events)), time.Now()
	var err error
	if s.Run != nil && (s.Run.Concluded || !slices.Contains(jobs, s.Run.ID)) {
		err = s.closeKeptTurn()
	}
	s.announce(statusEvent(fmt.Sprintf("the conversation is now at turn %d, as the commit has it", s.Turns)))
	s.resume()
	return errors.Join(err, s.save())
}

// closeKeptTurn gives a conversation the end that came after its commit. The
// journal had that when it happened.
func (s *Session) closeKeptTurn() error {
	var events []wire.Event
	if !s.Run.Concluded {
		s.Failure = "the commit was made before the agent had started; give the prompt again"
		events = append(events, errorEvent(s.Failure))
	}
	events = append(events, s.endedEvent(s.team.box.Info().Head.String()))
	err := s.stamp(events)
	if s.Run = nil; err != nil {
		return err
	}
	return s.remember(events)
}
