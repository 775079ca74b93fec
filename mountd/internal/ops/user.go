package ops

import (
	"cmp"
	"strings"

	"harness/guest"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/wire"
)

func userKey() key {
	return key{name: "user", use: atCreate | bySet, open: atCreate | bySet, short: "u", usual: "the image's USER, or root",
		help:   "run its commands as `USER`: NAME, UID, NAME:GROUP or UID:GID",
		apply:  parsed(parseUser, func(d *draft) *string { return &d.Shape.User }),
		public: true, show: always(func(s *shown) string { return cmp.Or(s.Shape.User, "root") })}
}

func parseUser(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errMissing("a name or an ID")
	}
	return text, guest.CheckUser(text)
}

// checkedUser returns the user among keys to set, or "". It asks the guest before any key is changed.
func (c *call) checkedUser(keys wire.Keys) (user string, err error) {
	values := keys["user"]
	if len(values) == 0 {
		return "", nil
	}
	if user, err = parseUser(values[len(values)-1]); err == nil {
		err = c.sandbox.CheckRunnable()
	}
	if err == nil {
		_, err = c.sandbox.User(c.ctx, user)
	}
	return user, Blame("user", err)
}

func (c *call) setUser(user string) error {
	if user == "" {
		return nil
	}
	before := c.sandbox.Info().Shape.User
	if err := c.sandbox.SetUser(c.ctx, user); err != nil {
		return err
	}
	return workspace.HandOver(c.unhurried(), c.sandbox, c.sandbox.Info().Shape.User != before)
}
