package pid1

import (
	"sync"
	"sync/atomic"

	"harness/guest/internal/link"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// A host is the other end of the link, from one start to the next.
type host struct {
	link *link.Conn
	mux  *mux.Session
	// cause is the stream of the call for which the guest is frozen, or 0.
	cause atomic.Uint64

	waking   sync.Once
	woken    chan struct{}
	hostname string // set before woken is closed

	replaced chan struct{}
	next     *host // set before replaced is closed
}

// welcome makes conn the current host's link. Calls to it never overlap.
func (s *server) welcome(conn *link.Conn) {
	h := &host{link: conn, mux: protocol.GuestMux(conn), woken: make(chan struct{}), replaced: make(chan struct{})}
	if old := s.host.Swap(h); old != nil {
		old.next = h
		close(old.replaced)
	}
	go s.serve(h)
}

// note keeps from an order what calls need to know.
func (h *host) note(kind protocol.Kind, request *protocol.Request) {
	h.cause.Store(request.Cause)
	if kind == protocol.Wake {
		h.waking.Do(func() {
			h.hostname = request.Hostname
			close(h.woken)
		})
	}
}

// awake waits until this host or a later one has woken the guest, and returns that one.
func (h *host) awake() *host {
	for ; ; h = h.next {
		select {
		case <-h.woken:
			return h
		case <-h.replaced:
		}
	}
}

// nextName returns the name that a later host wakes the guest with.
func (h *host) nextName() string {
	<-h.replaced
	return h.next.awake().hostname
}

func (h *host) open(kind protocol.Kind, body protocol.Body) (*mux.Stream, error) {
	stream, err := h.mux.Open()
	if err != nil {
		return nil, err
	}
	// If this fails, so does the caller's first use of the stream.
	_, _ = stream.Write(protocol.Append(nil, kind, body))
	return stream, nil
}
