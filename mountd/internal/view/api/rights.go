package api

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// self is what a guest calls its own sandbox, whatever that is named by now.
const self = "self"

func (c caller) sees(s *sandbox.Sandbox) bool {
	if c.guest != nil {
		return s == c.guest || slices.Contains(s.ForkedBy(), c.guest.ID())
	}
	return c.rights.Covers(s.Name())
}

func (q *request) visible() []*sandbox.Sandbox {
	return slices.DeleteFunc(q.Host.List(), func(s *sandbox.Sandbox) bool { return !q.caller.sees(s) })
}

// find gives a limited caller the same refusal whether or not the sandbox exists.
func (q *request) find(idOrName string) (*sandbox.Sandbox, error) {
	if q.caller.guest != nil && idOrName == self {
		return q.caller.guest, nil
	}
	if q.caller.seesAll() {
		return q.Host.Find(idOrName)
	}
	for _, lookUp := range []func(string) (*sandbox.Sandbox, error){q.Host.Find, q.Host.Get} {
		if s, err := lookUp(idOrName); err == nil && q.caller.sees(s) {
			return s, nil
		}
	}
	if !q.caller.rights.Covers(idOrName) {
		return nil, q.caller.errOutOfScope()
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %.80q; check the name, or create it", idOrName)
}

// findSubject finds {id} or, on a route that has none, the only sandbox.
func (q *request) findSubject() (*sandbox.Sandbox, error) {
	if id := q.r.PathValue("id"); id != "" {
		return q.find(id)
	}
	switch all := q.visible(); len(all) {
	case 0:
		return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox; create one")
	case 1:
		return all[0], nil
	default:
		return nil, fs.Errorf(syscall.EBUSY, "there are %d sandboxes; name one, with /api/sandboxes/{id}", len(all))
	}
}

// checkRef returns the ref to give the core in place of the caller's. A limited
// caller's NAME@REF is pinned to its commit, since the name may be another
// sandbox's by the time that the command has its turn.
func (q *request) checkRef(ref string) (string, error) {
	name, rest, foreign := strings.Cut(ref, "@")
	if !foreign || name == "" || q.caller.seesAll() {
		return ref, nil
	}
	owner, err := q.find(name)
	if err != nil {
		return "", err
	}
	_, commit, err := owner.Resolve(owner.Name() + "@" + rest)
	if err != nil {
		return "", err
	}
	return owner.Name() + "@" + commit.ID.String(), nil
}

// checkNewName lets a token for named sandboxes make only those.
func (c caller) checkNewName(name string) error {
	if !c.rights.Covers(name) {
		return c.errOutOfScope()
	}
	return nil
}
