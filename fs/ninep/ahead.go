package ninep

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// readAhead holds the pieces that follow a handle's long run of reads. Like the
// kernel's cache of a file, they stand for as long as its size and times do,
// and until the client edits it.
type readAhead struct {
	mu       sync.Mutex
	run      run
	of       fs.Attr
	edits    uint64
	pieces   []*inPiece // in order, with no gap
	fetching sync.WaitGroup
}

// editCounts tell of a client's own edits, as all in one tick of the server's
// clock leave the same times. Files that share a count only read ahead less.
type editCounts [256]atomic.Uint64

func (e *editCounts) of(ino uint64) *atomic.Uint64 { return &e[ino%uint64(len(e))] }

// edited follows each call that may have changed the file's content.
func (h *handle) edited() {
	h.client.cache.drop()
	h.edits.Add(1)
}

type inPiece struct {
	off  int64
	done chan struct{}

	// Guarded by the readAhead's lock.
	data  []byte // less than a payload at the end of the file, and nil after a failure or once recycled
	reply wire.Message
}

// readFromAhead returns how much of p it could fill.
func (h *handle) readFromAhead(ctx context.Context, p []byte, off int64) (total int, err error) {
	size := int64(h.client.payload())
	h.ahead.mu.Lock()
	// The kernel's own reads ahead may overtake each other.
	long := h.ahead.run.extend(off, len(p), size)
	if !long {
		h.ahead.pieces = nil
	}
	h.ahead.mu.Unlock()
	if !long {
		return 0, nil
	}
	attr, err := h.stat(ctx)
	for err == nil && total < len(p) {
		at := off + int64(total)
		piece := h.pieceAt(at-at%size, attr)
		if piece == nil {
			break
		}
		select {
		case <-piece.done:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
		n := h.ahead.copyFrom(piece, p[total:], at-piece.off)
		if total += n; n == 0 {
			break
		}
	}
	return total, err
}

func (a *readAhead) copyFrom(piece *inPiece, p []byte, skip int64) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return copy(p, piece.data[min(skip, int64(len(piece.data))):])
}

// pieceAt returns the piece that starts at off, if one is to be had, and asks for those after it.
func (h *handle) pieceAt(off int64, attr fs.Attr) *inPiece {
	a, size := &h.ahead, int64(h.client.payload())
	a.mu.Lock()
	defer a.mu.Unlock()
	edits := h.edits.Load()
	if len(a.pieces) > 0 && (edits != a.edits || attr.Size != a.of.Size || !attr.Mtime.Equal(a.of.Mtime) || !attr.Ctime.Equal(a.of.Ctime)) {
		// A file that keeps changing would have every piece fetched in vain.
		a.pieces, a.run.length = nil, 0
		return nil
	}
	// The piece before stays, for a read that was overtaken.
	for len(a.pieces) > 0 && a.pieces[0].off < off-size {
		passed := a.pieces[0]
		h.client.transport.recycle(passed.reply)
		passed.data, passed.reply = nil, nil
		a.pieces[0], a.pieces = nil, a.pieces[1:]
	}
	a.of, a.edits = attr, edits
	for len(a.pieces) == 0 || a.pieces[len(a.pieces)-1].off < off+(overlap-1)*size {
		piece := &inPiece{off: off, done: make(chan struct{})}
		if len(a.pieces) > 0 {
			piece.off = a.pieces[len(a.pieces)-1].off + size
		}
		if piece.off >= attr.Size {
			break
		}
		a.pieces = append(a.pieces, piece)
		a.fetching.Go(func() { h.fetch(piece) })
	}
	if at := slices.IndexFunc(a.pieces, func(piece *inPiece) bool { return piece.off == off }); at >= 0 {
		return a.pieces[at]
	}
	return nil
}

// fetch leaves a failure for the plain read of those bytes to meet.
func (h *handle) fetch(piece *inPiece) {
	defer close(piece.done)
	ctx, cancel := limit(context.Background())
	defer cancel()
	data, reply, _ := h.client.readData(ctx, h.fid, piece.off, h.client.payload())
	h.ahead.mu.Lock()
	defer h.ahead.mu.Unlock()
	piece.data, piece.reply = data, reply
}
