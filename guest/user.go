package guest

import (
	"context"
	"path"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// A User is an account of the guest.
type User struct {
	Name     string // the ID in digits, if the guest has no name for it
	Home     string // / if the user has none, or it is missing
	UID, GID uint32
}

// IsRoot reports whether a user is root in every guest.
func IsRoot(user string) bool { return protocol.IsRoot(user) }

// Root returns that user.
func Root() User { return User(protocol.Root()) }

// CheckUser refuses what could name no user. A user is a name or an ID, with or
// without a colon and a group's name or ID. The empty one is root.
func CheckUser(user string) error {
	const limit = 256
	name, group, hasGroup := strings.Cut(user, ":")
	odd := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if len(user) > limit || strings.ContainsFunc(user, odd) || hasGroup && (name == "" || group == "" || strings.Contains(group, ":")) {
		return fs.Errorf(syscall.EINVAL, "%.80q is no user; give NAME, UID, NAME:GROUP or UID:GID", user)
	}
	return nil
}

// User looks a user up in the guest's /etc/passwd and /etc/group, as they are now.
func (c *Client) User(ctx context.Context, user string) (User, error) {
	if IsRoot(user) {
		return Root(), nil
	}
	if err := c.checkUser(user); err != nil {
		return User{}, err
	}
	stream, err := c.ask(ctx, protocol.OpenUser, &protocol.User{Name: user})
	if err != nil {
		return User{}, err
	}
	defer hangUp(stream)
	defer context.AfterFunc(ctx, func() { hangUp(stream) })()
	var found protocol.User
	_, body, err := (&protocol.Reader{From: stream}).Next(protocol.MaxBody)
	if err == nil {
		err = protocol.Decode(body, &found)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return User{}, unanswered(ctx)
	case err != nil:
		return User{}, c.explain(err)
	}
	found.Name, found.Home = protocol.Printable(found.Name), path.Join("/", protocol.Printable(found.Home))
	return User(found), nil
}

// checkUser also refuses an init that would run the user's job as root.
func (c *Client) checkUser(user string) error {
	if err := CheckUser(user); err != nil || IsRoot(user) {
		return err
	}
	return c.need(protocol.FeatureUsers)
}
