package agent

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

const maxSessions = 1000

// A Team is the agents of one sandbox: its sessions, and their journal.
type Team struct {
	service    *Service
	box        *sandbox.Sandbox
	dir        string
	loading    sync.Once
	installing chan struct{} // held while a harness is put into the guest

	// mu guards the sessions' and turns' fields too. Nobody who holds it waits
	// for the sandbox, which takes it in its own turn.
	mu       sync.Mutex
	sessions map[string]*Session
	journal  journal
	changed  chan struct{}
	gone     bool
}

func newTeam(v *Service, s *sandbox.Sandbox) *Team {
	dir := filepath.Join(s.Dir(), "agents")
	return &Team{service: v, box: s, dir: dir, installing: make(chan struct{}, 1), sessions: map[string]*Session{},
		journal: journal{path: filepath.Join(dir, "journal"), limit: journalLimit}, changed: make(chan struct{})}
}

func (t *Team) sessionsDir() string { return filepath.Join(t.dir, "sessions") }

func (t *Team) load() {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries, _ := os.ReadDir(t.sessionsDir()) // most sandboxes have none
	for _, entry := range entries {
		s := t.newSession(entry.Name())
		t.warnIf(s.load(), "reading an agent's session failed")
		t.sessions[s.name] = s
		s.resume()
	}
}

func (t *Team) warnIf(err error, what string) {
	if err != nil && !t.gone {
		t.service.Log.Warn(what, "sandbox", t.box.Name(), "error", err)
	}
}

func (t *Team) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *Team) errGone() error {
	return fs.Errorf(syscall.ENOENT, "sandbox %s was removed", t.box.Name())
}

func (t *Team) disband() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		s.abandon("the sandbox was removed")
		s.removed = true
	}
	t.gone = true
	t.notify()
}

func newID(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:12]) }

// Sessions lists them by name.
func (t *Team) Sessions() []*Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.sessions), func(a, b *Session) int { return strings.Compare(a.name, b.name) })
}

// Session finds one.
func (t *Team) Session(name string) (*Session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[name]; s != nil {
		return s, nil
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no session %.80q; agents/ and harness sessions list them", name)
}

// Make makes a session that has had no prompt.
func (t *Team) Make(name string) (*Session, error) { return t.open(name, true) }

// Open finds a session or makes it. An empty name is a new session's.
func (t *Team) Open(name string) (*Session, error) {
	if name == "" {
		name = newID("session")
	}
	return t.open(name, false)
}

func (t *Team) open(name string, mustBeNew bool) (*Session, error) {
	if err := sandbox.CheckSessionName(name); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch s := t.sessions[name]; {
	case t.gone:
		return nil, t.errGone()
	case s != nil && mustBeNew:
		return nil, fs.Errorf(syscall.EEXIST, "session %s exists already; remove it or choose another name", name)
	case s != nil:
		return s, nil
	case len(t.sessions) >= maxSessions:
		return nil, fs.Errorf(syscall.EDQUOT, "a sandbox has at most %d sessions; remove some", maxSessions)
	}
	s := t.newSession(name)
	if err := s.save(); err != nil {
		return nil, err
	}
	t.sessions[name] = s
	return s, nil
}

// Remove forgets a session that is not in a turn. Commits keep what they have of it.
func (t *Team) Remove(name string) error {
	s, err := t.Session(name)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := s.checkIdle(); err != nil {
		return err
	}
	if s.Turns > 0 {
		s.announce(wire.Event{Type: wire.SessionEnded})
	}
	delete(t.sessions, name)
	s.removed = true
	return os.RemoveAll(s.dir)
}

// HasReached reports whether the sandbox's events have come as far as a sequence.
func (t *Team) HasReached(sequence int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.journal.open() == nil && sequence <= t.journal.last
}

// EventsAfter returns some of the events that follow a sequence. If there are
// none yet, changed is closed when there may be.
func (t *Team) EventsAfter(sequence int64) (events []wire.Event, changed <-chan struct{}, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone {
		return nil, nil, t.errGone()
	}
	if err := t.journal.open(); err != nil {
		return nil, nil, err
	}
	events, err = t.journal.after(sequence)
	return events, t.changed, err
}
