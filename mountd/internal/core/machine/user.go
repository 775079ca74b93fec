package machine

import (
	"cmp"
	"context"

	"harness/guest"
)

// WithUser returns the shape with another user, whose home that is.
func (s Shape) WithUser(user, home string) Shape {
	s.User, s.Home = user, home
	if guest.IsRoot(user) {
		s.User, s.Home = "", ""
	}
	return s
}

// StartDir returns where the commands of the shape's user start.
func (s Shape) StartDir() string { return cmp.Or(s.WorkDir, s.HomeDir()) }

// HomeDir returns the home of the shape's user.
func (s Shape) HomeDir() string {
	if guest.IsRoot(s.User) {
		return guest.Root().Home
	}
	return cmp.Or(s.Home, "/")
}

// noteHome does without an account that the image lacks, so that root can add it.
func (m *Machine) noteHome(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	found, _ := m.client.User(ctx, m.shape.User)
	m.shape = m.shape.WithUser(m.shape.User, found.Home)
}
