package sandbox

import (
	"cmp"
	"context"
	"syscall"

	"harness/fs"
)

// A GuestAPI says how much of the API a sandbox's guest may use.
type GuestAPI string

// The levels. Settings that have none mean GuestOwn.
const (
	GuestOff  GuestAPI = "off"
	GuestOwn  GuestAPI = "own"  // it may add to history, and read or remove what it added
	GuestFull GuestAPI = "full" // all the history of the sandboxes that it sees
)

func narrower(a, b GuestAPI) GuestAPI {
	switch {
	case a == GuestOff || b == GuestOff:
		return GuestOff
	case a == GuestFull && b == GuestFull:
		return GuestFull
	}
	return GuestOwn
}

// GuestAPI returns the level that holds for the guest. It is no wider than that
// of any guest that forked this one, since those may run commands here.
func (s *Sandbox) GuestAPI() GuestAPI {
	level := cmp.Or(s.Info().Settings.GuestAPI, GuestOwn)
	for _, id := range s.ForkedBy() {
		if maker := s.host.ByID(id); maker != nil {
			level = narrower(level, maker.Info().Settings.GuestAPI)
		}
	}
	return level
}

// ErrGuestOff is the answer to a guest whose level is GuestOff.
var ErrGuestOff = fs.Errorf(syscall.EPERM, "this guest may not use the API; its owner can allow that with set guest_api own")

// An actor is whoever a command runs for. The zero value is the daemon itself.
type actor struct {
	user        bool
	guest       *Sandbox
	level       GuestAPI // the guest's, as it was when the command got its lock
	mostCommits int      // 0 for no limit
}

type actorKey struct{}

// ForUser returns the context of commands that the owner or a token asks for.
func ForUser(ctx context.Context) context.Context {
	return context.WithValue(ctx, actorKey{}, actor{user: true})
}

// ForGuest returns the context of commands that a guest asks for. What they make
// is noted as that guest's, and they commit to no sandbox that has mostCommits.
func ForGuest(ctx context.Context, guest *Sandbox, mostCommits int) context.Context {
	return context.WithValue(ctx, actorKey{}, actor{guest: guest, mostCommits: mostCommits})
}

// actorOf is called under the command lock, as a level may change while a command waits.
func actorOf(ctx context.Context) (actor, error) {
	a, _ := ctx.Value(actorKey{}).(actor)
	if a.guest != nil {
		a.level = a.guest.GuestAPI()
	}
	if a.level == GuestOff {
		return actor{}, ErrGuestOff
	}
	return a, nil
}

// confined reports whether the actor is held to what it made.
func (a actor) confined() bool { return a.guest != nil && a.level != GuestFull }

func (a actor) guestID() string {
	if a.guest == nil {
		return ""
	}
	return a.guest.id
}

// checkRoom refuses one more lasting commit to an actor that is at its limit.
func (s *Sandbox) checkRoom(a actor) error {
	if a.mostCommits == 0 || len(s.commits) < a.mostCommits {
		return nil
	}
	return ErrGuestQuota(s, len(s.commits), "commits", a.mostCommits)
}

// ErrGuestQuota says that a sandbox has too many commits or branches for a guest to add one.
func ErrGuestQuota(s *Sandbox, count int, what string, most int) error {
	return fs.Errorf(syscall.EDQUOT, "%s has %d %s, and a guest may not go past %d; remove some, or raise limits.guest_commits in config.toml",
		s.Name(), count, what, most)
}
