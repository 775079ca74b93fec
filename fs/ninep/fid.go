package ninep

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

const (
	rootFid = 0
	// maxFids bounds the open files, and the clunks that wait for a silent guest.
	maxFids = 1 << 14
)

// A fid is the server's name for a file. Most are never clunked: the next walk
// to the same number replaces the file, which halves the messages of a lookup.
type fid struct {
	id         uint32
	needsClunk atomic.Bool    // it holds something in the server, or may
	unsettled  sync.WaitGroup // abandoned calls that name it
}

type fidPool struct {
	transport *transport

	mu   sync.Mutex
	last uint32
	free []uint32
}

func (p *fidPool) get() (*fid, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.free); n > 0 {
		id := p.free[n-1]
		p.free = p.free[:n-1]
		return &fid{id: id}, nil
	}
	if p.last == maxFids {
		return nil, fs.Errorf(syscall.ENFILE, "%d of the guest's files are open; close some", maxFids)
	}
	p.last++
	return &fid{id: p.last}, nil
}

// put gives f back without waiting for the server.
func (p *fidPool) put(f *fid) {
	if f.needsClunk.Load() {
		go p.clunk(f)
	} else {
		p.recycle(f)
	}
}

// clunk waits as long as it takes, since a paused guest answers once it resumes.
func (p *fidPool) clunk(f *fid) {
	f.unsettled.Wait()
	// The fid is gone whatever the reply says.
	_, _ = p.transport.call(context.Background(), wire.New(wire.Tclunk).U32(f.id))
	p.recycle(f)
}

func (p *fidPool) recycle(f *fid) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, f.id)
}
