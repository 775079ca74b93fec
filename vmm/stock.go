package vmm

import (
	"context"
	"net"
)

// A Stocker is a Backend that can also run its VMM the usual way, with the VMM's
// own full snapshots. That is the baseline against which commits are timed.
type Stocker interface {
	// BootStock is Boot, on ordinary files and for a guest that is trusted.
	BootStock(ctx context.Context, spec Spec, kernel Kernel) (Stock, error)
}

// A Process is the part of a Machine that tells of its VMM's life.
type Process interface {
	Kill()
	Done() <-chan struct{}
	Err() error
}

// A Stock is a VMM that is run the usual way.
type Stock interface {
	Process
	Dial(ctx context.Context) (net.Conn, error)
	// Snapshot durably saves the whole machine, which then goes on. The link must be dialled again.
	Snapshot(ctx context.Context) error
	// Restore comes after Kill, and starts a new VMM from the latest snapshot.
	Restore(ctx context.Context) (Stock, error)
}
