package firecracker

import (
	"context"
	"net"
	"sync"

	"harness/vmm"
)

// A process is a running VMM, as the launcher gives it.
type process interface {
	Pid() int
	Kill()
	Done() <-chan struct{}
	Err() error
	Output() string
	vmm.Meter
	// DialUnix waits until the VMM listens.
	DialUnix(ctx context.Context, name string) (net.Conn, error)
}

type machine struct {
	process
	spec    vmm.Spec
	regions []region // nil if the memory could not be located

	pause     *snapshot // from Capture until Resume
	captured  bool      // the latest Capture succeeded, and is not stored yet
	logUnsure bool      // a snapshot failed, so the dirty log may have gaps

	linkMu sync.Mutex
	link   net.Conn
}

func (m *machine) Kill() {
	m.process.Kill()
	m.replaceLink(nil)
}
