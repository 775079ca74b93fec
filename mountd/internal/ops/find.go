package ops

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// self is what a guest calls its own sandbox, whatever that is named by now.
const self = "self"

func (c *call) visible() []*sandbox.Sandbox {
	return slices.DeleteFunc(c.host.List(), func(s *sandbox.Sandbox) bool { return !c.caller.sees(s) })
}

// find is the only way from a name in a request to a sandbox. It gives a limited
// caller the same refusal whether or not the sandbox exists.
func (c *call) find(on On) (*sandbox.Sandbox, error) {
	if on.found != nil && on.found.ID() == on.Sandbox && c.caller.sees(on.found) {
		return on.found, nil
	}
	idOrName := on.Sandbox
	if c.caller.IsGuest() && idOrName == self {
		idOrName = c.caller.ID
	}
	if c.caller.seesAll() {
		return c.host.Find(idOrName)
	}
	for _, lookUp := range []func(string) (*sandbox.Sandbox, error){c.host.Find, c.host.Get} {
		if s, err := lookUp(idOrName); err == nil && c.caller.sees(s) {
			return s, nil
		}
	}
	if !c.caller.Rights.Covers(idOrName) {
		return nil, c.caller.errOutOfScope()
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no sandbox %.80q; check the name, or create it", idOrName)
}

// checkRef returns the ref to give the core in place of the caller's. Every ref
// in a request must pass through it. A limited caller's NAME@REF is pinned to its
// commit, since the name may be another sandbox's by the time the command runs.
func (c *call) checkRef(ref string) (string, error) {
	name, rest, foreign := strings.Cut(ref, "@")
	if !foreign || name == "" || c.caller.seesAll() {
		return ref, nil
	}
	owner, err := c.find(On{Sandbox: name})
	if err != nil {
		return "", err
	}
	_, commit, err := owner.Resolve(owner.Name() + "@" + rest)
	if err != nil {
		return "", err
	}
	return owner.Name() + "@" + commit.ID.String(), nil
}

// resolve finds the commit that a caller's ref names, and the sandbox that keeps it.
// It refuses one that the caller may not read.
func (c *call) resolve(ref string) (*sandbox.Sandbox, *sandbox.Commit, error) {
	owner, commit, err := c.locate(ref)
	if err == nil && !c.mayRead(owner)(commit.ID) {
		return nil, nil, sandbox.ErrNotMade(commit.ID)
	}
	return owner, commit, err
}

// locate is resolve for a commit that is only a place to start from, and is not shown.
func (c *call) locate(ref string) (*sandbox.Sandbox, *sandbox.Commit, error) {
	ref, err := c.checkRef(ref)
	if err != nil {
		return nil, nil, err
	}
	return c.sandbox.Resolve(ref)
}
