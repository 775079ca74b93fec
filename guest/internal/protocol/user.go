package protocol

// FeatureUsers is that of an init that runs jobs as any user, and answers OpenUser.
const FeatureUsers = "users"

// A User is an account of the guest. To ask for one, only Name is set, in any
// form that a Start's User takes.
type User struct {
	Name, Home string
	UID, GID   uint32
}

func (u *User) fields(c *codec) {
	c.string(&u.Name)
	c.string(&u.Home)
	number(c, &u.UID)
	number(c, &u.GID)
}

// IsRoot reports whether a user is root whatever the guest's files say.
func IsRoot(user string) bool {
	switch user {
	case "", "root", "0", "root:root", "0:0":
		return true
	}
	return false
}

// Root is the user for whom IsRoot holds.
func Root() User { return User{Name: "root", Home: "/root"} }
