package sandbox

import (
	"cmp"
	"context"
	"sync/atomic"

	"harness/fs/ninep"
	"harness/guest"
)

// User looks a user up in the guest, waking it if need be. The empty one is the sandbox's.
func (s *Sandbox) User(ctx context.Context, user string) (guest.User, error) {
	if user = cmp.Or(user, s.Info().Shape.User); guest.IsRoot(user) {
		return guest.Root(), nil
	}
	client, release, err := s.use(ctx)
	if err != nil {
		return guest.User{}, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return client.User(ctx, user)
}

// SetUser changes the sandbox's user to one that the guest has. Accounts and
// owners are part of the disk, so the user is part of each later commit.
func (s *Sandbox) SetUser(ctx context.Context, user string) error {
	return s.do(ctx, func(ctx context.Context) error {
		if err := s.wake(ctx); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		found, err := s.machine.Guest().User(ctx, user)
		if err != nil {
			return err
		}
		return s.update(func(r *record) { r.Shape = r.Shape.WithUser(user, found.Home) })
	})
}

// Owner is for the files of one operation. It looks the user up when it is first asked.
func (s *Sandbox) Owner(user string) ninep.Owner {
	var known atomic.Pointer[guest.User]
	return func(ctx context.Context) (uid, gid uint32, err error) {
		if known.Load() == nil {
			found, err := s.User(ctx, user)
			if err != nil {
				return 0, 0, err
			}
			known.Store(&found)
		}
		return known.Load().UID, known.Load().GID, nil
	}
}

// currentOwner is the sandbox's user, as it is at each call.
func (s *Sandbox) currentOwner(ctx context.Context) (uid, gid uint32, err error) {
	return s.Owner("")(ctx)
}
