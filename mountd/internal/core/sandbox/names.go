package sandbox

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/lazy"
)

// Get finds a sandbox by name.
func (h *Host) Get(name string) (*Sandbox, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sandboxes[name]; s != nil {
		return s, nil
	}
	for _, r := range h.removed {
		if r.Name == name {
			return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %q; it was removed, and restore %[1]s brings it back", name)
		}
	}
	for _, s := range h.sandboxes {
		if slices.Contains(s.FormerNames(), name) {
			return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %q; it was renamed to %s", name, s.Name())
		}
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %q; check the name, or create it", name)
}

// Listed reports whether the sandbox still has its name.
func (s *Sandbox) Listed() bool {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	return s.host.sandboxes[s.Name()] == s
}

// ByID finds a sandbox that has not been removed, or returns nil.
func (h *Host) ByID(id string) *Sandbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sandboxes {
		if s.id == id {
			return s
		}
	}
	return nil
}

// Find finds a sandbox by ID or name.
func (h *Host) Find(idOrName string) (*Sandbox, error) {
	if s := h.ByID(idOrName); s != nil {
		return s, nil
	}
	return h.Get(idOrName)
}

// List returns the sandboxes, by name.
func (h *Host) List() []*Sandbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.sandboxes), func(a, b *Sandbox) int { return strings.Compare(a.Name(), b.Name()) })
}

// register gives new sandboxes of one shape their names and their memory, or gives none of them either.
func (h *Host) register(all []*Sandbox) error {
	refusal := h.budget.reserveEach(all, all[0].record.Shape.Memory)
	h.mu.Lock()
	defer h.mu.Unlock()
	refusal = cmp.Or(h.checkVacancy(namesOf(all)...), refusal)
	for _, s := range all {
		if refusal != nil {
			h.budget.keep(s, 0)
		} else {
			h.sandboxes[s.Name()] = s
		}
	}
	return refusal
}

func namesOf(all []*Sandbox) (names []string) {
	for _, s := range all {
		names = append(names, s.Name())
	}
	return names
}

// checkVacancy is called with h.mu held.
func (h *Host) checkVacancy(names ...string) error {
	for _, name := range names {
		if err := h.checkFree(name); err != nil {
			return err
		}
	}
	switch {
	case len(h.sandboxes)+len(names) <= h.Limits.Sandboxes:
		return nil
	case len(names) == 1:
		return fs.Errorf(syscall.EDQUOT, "this daemon allows %d sandboxes; remove one, or raise limits.sandboxes in config.toml", h.Limits.Sandboxes)
	}
	return fs.Errorf(syscall.EDQUOT, "this daemon allows %d sandboxes and has %d, so %d more are too many; ask for fewer at once, or raise limits.sandboxes in config.toml",
		h.Limits.Sandboxes, len(h.sandboxes), len(names))
}

// checkFree is called with h.mu held.
func (h *Host) checkFree(name string) error {
	switch {
	case h.ctx.Err() != nil:
		return errClosing()
	case h.sandboxes[name] != nil || h.promised[name]:
		return fs.Errorf(syscall.EEXIST, "sandbox %s exists already; rm it or choose another name", name)
	}
	return nil
}

func (h *Host) unregister(s *Sandbox) {
	defer h.historyMoved()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sandboxes[s.Name()] == s {
		delete(h.sandboxes, s.Name())
	}
}

var namePattern = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// CheckName refuses what could not name a sandbox.
func CheckName(name string) error { return checkName("sandbox", name) }

// checkName checks the name of a sandbox or a job.
func checkName(of, name string) error {
	switch {
	case name == "ctl" || name == "err":
		return fs.Errorf(syscall.EINVAL, "%q is reserved and cannot name a %s; choose another name", name, of)
	case !namePattern().MatchString(name):
		return fs.Errorf(syscall.EINVAL, "%.80q cannot name a %s; use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit", name, of)
	}
	return nil
}

var branchPartPattern = lazy.Regexp(`^[\pL\pN_][\pL\pM\pN._+-]*$`)

const maxBranchName = 255

func checkBranchName(name string) error {
	if strings.EqualFold(name, "HEAD") {
		return fs.Errorf(syscall.EINVAL, "%q is reserved and cannot name a branch; choose another name", name)
	}
	for part := range strings.SplitSeq(name, "/") {
		if len(name) > maxBranchName || !branchPartPattern().MatchString(part) {
			return fs.Errorf(syscall.EINVAL, "%.80q cannot name a branch; use up to %d bytes of letters, digits, '.', '_', '+' and '-', "+
				"with '/' between parts that start with a letter, a digit or '_'", name, maxBranchName)
		}
	}
	return nil
}
