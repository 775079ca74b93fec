package sandbox

import (
	"net"

	"harness/guest"
)

// serveGuestCalls opens the API to a newly connected guest. Whose call it is
// follows from the link that it came over, and from nothing that the guest says.
func (s *Sandbox) serveGuestCalls(client *guest.Client) {
	if serve := s.host.ServeGuest; serve != nil {
		client.HandleCalls(func(conn net.Conn) { serve(s, conn) })
	}
}
