package ops

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
)

// A Caller is whoever makes a request. The zero value may do nothing.
type Caller struct {
	Kind   CallerKind   `json:"kind"`
	ID     string       `json:"id,omitempty"`    // of the token, the login or the guest's sandbox
	Rights token.Rights `json:"rights,omitzero"` // of a token
	Name   string       `json:"name,omitempty"`  // in the audit trail, if that does not follow from the rest
}

// A CallerKind says how a caller is known.
type CallerKind string

const (
	ownerKind CallerKind = "owner"
	tokenKind CallerKind = "token"
	guestKind CallerKind = "guest"
)

// Owner is the daemon's own user, who comes through the tree or the unix socket.
func Owner() Caller { return Caller{Kind: ownerKind} }

// Holder is whoever has a token, or an operator's login.
func Holder(id string, rights token.Rights) Caller {
	return Caller{Kind: tokenKind, ID: id, Rights: rights}
}

// Guest is a program in the sandbox of that ID.
func Guest(id string) Caller { return Caller{Kind: guestKind, ID: id} }

// IsGuest reports whether the caller is inside a sandbox.
func (c Caller) IsGuest() bool { return c.Kind == guestKind }

func (c Caller) unlimited() bool { return c.seesAll() && c.Rights.Unlimited() }

// seesAll reports whether no sandbox is hidden from the caller.
func (c Caller) seesAll() bool {
	return (c.Kind == ownerKind || c.Kind == tokenKind) && len(c.Rights.Sandboxes) == 0
}

func (c Caller) sees(s *sandbox.Sandbox) bool {
	if c.IsGuest() {
		return s.ID() == c.ID || slices.Contains(s.ForkedBy(), c.ID)
	}
	return c.Rights.Covers(s.Name())
}

// An Access says who may ask for an operation, on the sandboxes that they see.
type Access int

// The kinds of access. The zero value is the strictest.
const (
	Administering Access = iota // unlimited callers
	Managing                    // all but guests and those who may only read
	Writing                     // all but those who may only read
	Monitoring                  // those from whom no sandbox is hidden
	Inspecting                  // all but guests
	Reading                     // every caller
)

// Check refuses a caller who lacks an access. A view calls it only for what is
// its own and no operation, such as /metrics.
func (c Caller) Check(needed Access) error {
	switch {
	case c.Kind != ownerKind && c.Kind != tokenKind && c.Kind != guestKind:
		return fs.Errorf(syscall.EACCES, "the request has no caller")
	case c.unlimited() || needed == Reading || needed == Monitoring && c.seesAll() || needed == Inspecting && !c.IsGuest():
		return nil
	case c.IsGuest() && needed != Writing:
		return fs.Errorf(syscall.EPERM, "a guest may not do this, even in its own sandbox or with guest_api full; ask its owner to do it")
	case c.Rights.ReadOnly && needed == Administering:
		return fs.Errorf(syscall.EPERM, "this token is limited to reading, and this needs an unlimited token")
	case c.Rights.ReadOnly && needed == Managing:
		return fs.Errorf(syscall.EPERM, "this token is limited to reading, and may neither change things nor see what may hold secrets, "+
			"such as settings and jobs' output; use one that is not read-only")
	case c.Rights.ReadOnly && needed == Writing:
		return fs.Errorf(syscall.EPERM, "this token is limited to reading; use one that may write")
	case needed == Administering:
		return fs.Errorf(syscall.EPERM, "this token is limited to the sandboxes named %s, and this needs an unlimited token",
			strings.Join(c.Rights.Sandboxes, ", "))
	case needed == Monitoring:
		return c.errOutOfScope()
	}
	return nil
}

func (c Caller) errOutOfScope() error {
	return fs.Errorf(syscall.EPERM, "this token is limited to the sandboxes named %s; use one of those, or another token",
		strings.Join(c.Rights.Sandboxes, ", "))
}

// checkNewName lets a token for named sandboxes make only those.
func (c Caller) checkNewName(name string) error {
	if !c.Rights.Covers(name) {
		return c.errOutOfScope()
	}
	return nil
}

// checkUnlimited names what a limited caller is refused.
func (c Caller) checkUnlimited(what string) error {
	if c.unlimited() {
		return nil
	}
	return fs.Errorf(syscall.EPERM, "%s needs an unlimited token", what)
}
