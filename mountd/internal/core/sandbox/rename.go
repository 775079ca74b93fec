package sandbox

import (
	"context"
	"log/slog"
	"slices"
	"syscall"

	"harness/fs"
)

// keptNames is how many of a sandbox's former names it remembers: the first, and the last ones.
const keptNames = 16

// A naming is what a sandbox is called and was called. It never changes.
type naming struct {
	name   string
	former []string // oldest first
}

func (n naming) then(name string) naming {
	former := append(slices.Clone(n.former), n.name)
	if len(former) > keptNames {
		former = slices.Delete(former, 1, 2)
	}
	return naming{name, former}
}

// Name returns the sandbox's name.
func (s *Sandbox) Name() string { return s.naming.Load().name }

// FormerNames returns those that it had before a rename, starting with its first.
func (s *Sandbox) FormerNames() []string { return slices.Clone(s.naming.Load().former) }

// Rename durably gives the sandbox another name. It is no command, and waits for
// none, since the tree's mv may not wait. The guest's host name follows in a
// command of its own, whose outcome the channel gives.
func (s *Sandbox) Rename(name string) (followed <-chan error, err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if err := s.takeName(name); err != nil {
		return nil, err
	}
	s.host.historyMoved()
	outcome := make(chan error, 1)
	s.doLater(func(ctx context.Context) (err error) {
		s.noticeCrash()
		switch s.state {
		case running:
			_, err = s.machine.Wake(ctx, s.Name())
		case silent:
			err = s.why
		default: // its guest is told the name when it next runs
		}
		outcome <- err
		return nil
	}, func(error) { outcome <- nil })
	return outcome, nil
}

// takeName holds both names until the new one is durable. Two records with one
// name would mean to the next daemon that the older was being removed.
func (s *Sandbox) takeName(name string) error {
	h := s.host
	s.changing.Lock()
	defer s.changing.Unlock()
	old := *s.naming.Load()
	if name == old.name {
		return nil
	}
	s.mu.Lock()
	r, unfinished := s.record, s.state == creating || s.state == unmade || s.record.Unprovisioned || s.record.Head.IsZero()
	s.mu.Unlock()
	if unfinished {
		return fs.Errorf(syscall.EBUSY, "sandbox %s has not been made yet; rename it once it is ready", old.name)
	}
	if s.goesWithThrowaway() {
		return s.ErrThrowaway()
	}
	if err := h.promiseName(s, name); err != nil {
		return err
	}
	next := old.then(name)
	err := s.storeName(r, next)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.promised, name)
	if err != nil {
		return err
	}
	s.naming.Store(&next)
	if h.sandboxes[old.name] == s { // else its removal has begun meanwhile
		delete(h.sandboxes, old.name)
		h.sandboxes[name] = s
	}
	return nil
}

// promiseName keeps a name for s, if that is free in every sense.
func (h *Host) promiseName(s *Sandbox, name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sandboxes[s.Name()] != s {
		return s.errRemoved()
	}
	if err := h.checkFree(name); err != nil {
		return err
	}
	for other := range h.removing {
		if other.Name() == name {
			return fs.Errorf(syscall.EBUSY, "a sandbox named %s is being removed; choose another name", name)
		}
	}
	for _, r := range h.removed {
		if r.Name == name {
			return fs.Errorf(syscall.EEXIST, "%s is the name of a removed sandbox that restore can bring back; choose another name, or delete that one for good with rm --purge %s",
				name, r.ID)
		}
	}
	for _, other := range h.sandboxes {
		if other.id == name {
			return fs.Errorf(syscall.EEXIST, "%s is the ID of a sandbox; choose another name", name)
		}
	}
	h.promised[name] = true
	return nil
}

// storeName needs changing held for writing, and r is the record as it is stored.
func (s *Sandbox) storeName(r record, n naming) error {
	tx := s.host.Store.Begin()
	defer tx.Close()
	r.Name, r.FormerNames = n.name, n.former
	if err := s.putRecord(tx, r); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	s.relabel(r)
	return nil
}

// A namedLog adds to each line the name that its sandbox has by then.
type namedLog struct {
	slog.Handler
	s *Sandbox
}

func (l namedLog) Handle(ctx context.Context, line slog.Record) error {
	return l.Handler.WithAttrs([]slog.Attr{slog.String("sandbox", l.s.Name())}).Handle(ctx, line)
}

func (l namedLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return namedLog{l.Handler.WithAttrs(attrs), l.s}
}
