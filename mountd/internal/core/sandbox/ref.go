package sandbox

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
)

var idPattern = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

// A ref is [SANDBOX@]BASE[~N…], where BASE is a branch, an ID's prefix or HEAD.
type ref struct {
	sandbox, base string
	back          int
}

const head = "HEAD"

func parseRef(text string) (ref, error) {
	var r ref
	rest := text
	if sandbox, after, ok := strings.Cut(text, "@"); ok {
		r.sandbox, rest = sandbox, after
	}
	parts := strings.Split(rest, "~")
	r.base = parts[0]
	valid := r.base != "" && (r.sandbox != "" || rest == text)
	for _, part := range parts[1:] {
		steps, err := strconv.ParseUint(part, 10, 30)
		if part == "" {
			steps, err = 1, nil
		}
		valid = valid && err == nil
		r.back += int(steps)
	}
	if !valid {
		return r, fs.Errorf(syscall.EINVAL, "%.80q is not a ref; give a branch, a commit ID or HEAD, with ~N after it or NAME@ before it", text)
	}
	// The tree itself spells it "head", and no branch may.
	if strings.EqualFold(r.base, head) {
		r.base = head
	}
	return r, nil
}

// Resolve finds the commit that a ref names, and the sandbox that keeps it.
func (s *Sandbox) Resolve(text string) (*Sandbox, *Commit, error) {
	r, err := parseRef(text)
	if err != nil {
		return nil, nil, err
	}
	owner, err := s.owner(r)
	if err != nil {
		return nil, nil, err
	}
	commit, err := owner.find(r)
	return owner, commit, err
}

func (s *Sandbox) owner(r ref) (*Sandbox, error) {
	if r.sandbox == "" || r.sandbox == s.Name() {
		return s, nil
	}
	return s.host.Get(r.sandbox)
}

func (s *Sandbox) resolveOwn(text string) (*Commit, error) {
	owner, commit, err := s.Resolve(text)
	if err == nil && owner != s {
		return nil, fs.Errorf(syscall.EINVAL, "%s is a commit of %s; use that sandbox's ctl", text, owner.Name())
	}
	return commit, err
}

// borrow resolves a ref as from sees it. If the commit is another sandbox's,
// the change keeps it, and the history that leads there.
func (c *change) borrow(from *Sandbox, text string) (borrowed *Commit, err error) {
	err = from.holding(text, func(owner *Sandbox, commit *Commit) error {
		borrowed = commit
		if owner == c.s {
			return nil
		}
		var history []*Commit
		for ancestor, err := range owner.history(commit.ID) {
			if err != nil {
				return err
			}
			if c.s.commits[ancestor.ID] != nil {
				break // what lies before is here already, or was dropped on purpose
			}
			c.pin(ancestor.snapshot.Snapshot)
			history = append(history, ancestor)
		}
		c.kept = append(c.kept, history...)
		c.noteBorrowed(owner, history)
		return nil
	})
	return borrowed, err
}

// holding is Resolve for a use during which the commit must not be dropped.
func (s *Sandbox) holding(text string, use func(owner *Sandbox, commit *Commit) error) error {
	r, err := parseRef(text)
	if err != nil {
		return err
	}
	owner, err := s.owner(r)
	if err != nil {
		return err
	}
	owner.changing.RLock()
	defer owner.changing.RUnlock()
	commit, err := owner.find(r)
	if err != nil {
		return err
	}
	return use(owner, commit)
}

func (s *Sandbox) find(r ref) (*Commit, error) {
	base, err := s.findBase(r.base)
	if err != nil {
		return nil, err
	}
	steps := 0
	for commit, err := range s.history(base.ID) {
		if err != nil || steps == r.back {
			return commit, err
		}
		steps++
	}
	return nil, fs.Errorf(syscall.ENOENT, "%s~%d is before the first commit: the history of %s has %d; see log", r.base, r.back, r.base, steps)
}

func (s *Sandbox) findBase(name string) (*Commit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, named := s.refs[name]
	if name == head {
		id, named = s.record.Head, true
	}
	if commit := s.commits[id]; named && commit != nil {
		return commit, nil
	}
	var found *Commit
	if prefix := strings.ToLower(name); idPattern.MatchString(name) {
		for id, commit := range s.commits {
			if !strings.HasPrefix(id.String(), prefix) {
				continue
			}
			if found != nil {
				return nil, fs.Errorf(syscall.EINVAL, "%s is ambiguous: both %s and %s begin so; give more digits", name, Short(found.ID), Short(id))
			}
			found = commit
		}
	}
	for id := range s.dropped {
		if found == nil && idPattern.MatchString(name) && strings.HasPrefix(id.String(), strings.ToLower(name)) {
			return nil, fs.Errorf(syscall.ENOENT, "%s has no branch or commit %q; it was dropped, and undrop %[2]s brings it back", s.Name(), name)
		}
	}
	if found == nil {
		return nil, fs.Errorf(syscall.ENOENT, "%s has no branch or commit %.80q; look among its branches and in its log, and give 4 digits or more of an ID, or NAME@REF for another sandbox's", s.Name(), name)
	}
	return found, nil
}
