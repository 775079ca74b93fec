package ops

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A guestRule says what an operation is to a guest whose guest_api is own. It
// narrows the row's Access, which is all that holds for a guest with full.
type guestRule int

const (
	undecided guestRule = iota // refused, and a test asks for a decision
	refused
	onForks // allowed on its forks, and not on its own sandbox
	allowed
	evenOff // allowed even if guest_api is off
)

// guestRules has every operation whose Access lets a guest in.
//
// An operation that is allowed reads commits only through call.resolve and call.mayRead,
// and changes history only through the core, which knows from the context who asks.
func guestRules() map[guestRule][]Request {
	return map[guestRule][]Request{
		allowed: {
			// These tell nothing of the past.
			Sandboxes{}, Sandbox{}, Describe{}, Workspaces{}, Workspace{}, Harnesses{}, Capabilities{},
			// These reach only the machine as it is now, in which the guest is root.
			Exec{}, Run{}, ReadFile{}, WriteFile{}, RemoveFile{}, Upload{}, DescribeDesktop{}, Screenshot{}, Desktop{},
			// These lose nothing.
			Pause{}, Resume{}, Start{},
			// These show only what it made.
			Commits{}, Resolve{}, Branches{}, Branch{}, Diff{}, Download{}, CommitFiles{},
			// These add, or use and take away only what it made.
			Commit{}, Fork{}, ForkMany{}, Map{}, Bisect{}, MakeBranch{}, Checkout{}, Merge{}, Drop{}, Prune{}, DeleteBranch{},
		},
		// These would take from the owner: the sandbox, the use of it, or its terminal.
		onForks: {Remove{}, Stop{}, Resize{}},
		// The host keeps these after a checkout has taken every trace of them from the guest.
		refused: {Console{}, Sessions{}, Session{}, Conversation{}, Events{}},
		// The owner's policy for agents depends on it.
		evenOff: {CheckToolCall{}},
	}
}

func guestRuleOf(request Request) guestRule {
	for rule, requests := range guestRules() {
		if slices.ContainsFunc(requests, func(other Request) bool { return reflect.TypeOf(other) == reflect.TypeOf(request) }) {
			return rule
		}
	}
	return undecided
}

func guestKey() key {
	return key{name: "guest_api", flag: "guest-api", use: atCreate | bySet, usual: string(sandbox.GuestOwn),
		help: "`HOW` much of the API its guest may use: off, own or full",
		// A token may not undo the owner's choice, nor give rights that would outlast it.
		open:       atCreate,
		privileged: func(value string) string { return when(strings.EqualFold(value, "full"), "guest_api=full") },
		apply:      parsed(parseGuestAPI, func(d *draft) *sandbox.GuestAPI { return &d.Settings.GuestAPI }),
		public:     true, show: always(func(s *shown) string { return string(s.sandbox.GuestAPI()) })}
}

func parseGuestAPI(text string) (sandbox.GuestAPI, error) {
	level := sandbox.GuestAPI(strings.ToLower(text))
	if level != sandbox.GuestOff && level != sandbox.GuestOwn && level != sandbox.GuestFull {
		return "", fs.Errorf(syscall.EINVAL, "%.40q is not off, own or full", text)
	}
	return level, nil
}

// CheckGuest refuses a guest whose API is off. The kind is nil for what is a view's own.
func (s *Service) CheckGuest(caller Caller, kind Request) error {
	if !caller.IsGuest() || s.operations[reflect.TypeOf(kind)].guest == evenOff {
		return nil
	}
	if guest := s.host.ByID(caller.ID); guest != nil && guest.GuestAPI() == sandbox.GuestOff {
		return sandbox.ErrGuestOff
	}
	return nil
}

// confined reports whether the caller is a guest that is held to what it made.
func (c *call) confined() bool {
	if !c.caller.IsGuest() {
		return false
	}
	guest := c.host.ByID(c.caller.ID)
	return guest == nil || guest.GuestAPI() != sandbox.GuestFull
}

func (c *call) checkGuestRule(operation Operation) error {
	switch {
	case !c.confined() || operation.guest >= allowed:
		return nil
	case operation.guest != onForks:
		return fs.Errorf(syscall.EPERM, "a guest may not do this, unless its owner sets guest_api full")
	case c.sandbox == nil || c.sandbox.ID() == c.caller.ID:
		return fs.Errorf(syscall.EPERM, "a guest may do this only to its forks, unless its owner sets guest_api full")
	}
	return nil
}

// forCaller returns a context that tells the core who asks.
func (c *call) forCaller(ctx context.Context) (context.Context, error) {
	if !c.caller.IsGuest() {
		return sandbox.ForUser(ctx), nil
	}
	guest, err := c.find(On{Sandbox: self})
	if err != nil && c.sandbox == nil {
		return ctx, nil // its sandbox is gone, so it sees none to act on
	}
	return sandbox.ForGuest(ctx, guest, c.limits.GuestCommits), err
}

// mayRead returns which of a sandbox's commits the caller may read.
func (c *call) mayRead(s *sandbox.Sandbox) func(cas.Hash) bool {
	if !c.confined() {
		return func(cas.Hash) bool { return true }
	}
	return s.MadeBy(c.caller.ID).Commit
}

// readable leaves out the commits of a sandbox that the caller may not read.
func (c *call) readable(s *sandbox.Sandbox, commits []*sandbox.Commit) []*sandbox.Commit {
	mayRead := c.mayRead(s)
	return slices.DeleteFunc(commits, func(commit *sandbox.Commit) bool { return !mayRead(commit.ID) })
}

// readableCommits finds a commit that the caller may read, in any sandbox that it sees.
func (c *call) readableCommits() func(cas.Hash) *sandbox.Commit {
	keepers := c.visible()
	if !slices.Contains(keepers, c.sandbox) {
		keepers = append(keepers, c.sandbox) // rmdir has freed its name
	}
	return func(id cas.Hash) *sandbox.Commit {
		for _, s := range keepers {
			if commit := s.Kept(id); commit != nil && c.mayRead(s)(id) {
				return commit
			}
		}
		return nil
	}
}

// branches returns those of the request's sandbox that the caller may know of.
func (c *call) branches() []sandbox.Branch {
	all := c.sandbox.Branches()
	if !c.confined() {
		return all
	}
	made, current := c.sandbox.MadeBy(c.caller.ID), c.sandbox.Info().Branch
	return slices.DeleteFunc(all, func(b sandbox.Branch) bool { return b.Name != current && !made.MayEnter(b.Name) })
}

func (c *call) checkRemoval() error {
	if !c.confined() {
		return nil
	}
	return c.sandbox.CheckRemovalBy(c.ctx, c.caller.ID)
}
