package server

import (
	"slices"
	"sync"
	"syscall"

	"harness/fs/ninep/internal/wire"
)

// What an untrusted client may hold.
const (
	rationedCalls    = 32      // each may have a buffer of a megabyte
	rationedFids     = 1 << 14 // the highest number, which is that of this module's client
	rationedFiles    = 4096    // open
	rationedXattr    = 4096    // bytes, which wait with a fid
	rationedListings = 16      // kept for their next page
)

// A ration bounds one session's memory and descriptors. A nil one allows all.
type ration struct {
	calls chan struct{}

	mu      sync.Mutex
	listers []*file // oldest first
}

func newRation(untrusted bool) *ration {
	if !untrusted {
		return nil
	}
	return &ration{calls: make(chan struct{}, rationedCalls)}
}

// startRationed waits for an earlier call to end, and so reads no more from a
// client that takes no replies.
func (s *session) startRationed(m wire.Message, lent loan) error {
	if s.ration != nil {
		select {
		case s.ration.calls <- struct{}{}:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	return s.start(m, lent)
}

func (r *ration) endCall() {
	if r != nil {
		<-r.calls
	}
}

func (s *session) checkRation(r *request) error {
	if s.ration == nil {
		return nil
	}
	switch body := r.Body(); r.Type() {
	case wire.Tattach, wire.Twalk, wire.Twalkgetattr, wire.Txattrwalk:
		fid := body.U32()
		if r.Type() != wire.Tattach {
			fid = body.U32()
		}
		if fid > rationedFids {
			return syscall.EMFILE
		}
	case wire.Tlopen, wire.Tlcreate:
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.open) >= rationedFiles {
			return syscall.EMFILE
		}
	case wire.Txattrcreate:
		if _, _, size := body.U32(), body.Text(), body.U64(); size > rationedXattr {
			return syscall.E2BIG
		}
	}
	return nil
}

// noteListing makes the oldest lister take its listing anew, should it go on.
func (r *ration) noteListing(f *file) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listers = append(slices.DeleteFunc(r.listers, func(other *file) bool { return other == f }), f)
	if len(r.listers) > rationedListings {
		oldest := r.listers[0]
		r.listers = slices.Delete(r.listers, 0, 1)
		oldest.mu.Lock()
		defer oldest.mu.Unlock()
		oldest.listing = nil
	}
}
