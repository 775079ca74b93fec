package egress

import (
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip"
)

// A growth widens the send buffer of a connection that turns out to be a
// download. The more is on its way at once, the less often an emulated guest
// switches between its init and the reader. Only a few connections get that.
type growth struct {
	options *tcpip.SocketOptions
	wide    slots

	mu             sync.Mutex
	sent           int64
	widened, ended bool
}

func (g *growth) count(size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sent += int64(size); g.sent > sendBuffer && !g.widened && !g.ended && g.wide.take() {
		g.widened = true
		g.options.SetSendBufferSize(wideBuffer, true)
	}
}

func (g *growth) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended = true; g.widened {
		g.wide.give()
	}
}
