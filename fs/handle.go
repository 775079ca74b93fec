package fs

import (
	"context"
	"errors"
	"io"
)

// A Handle is an open file. Its methods may be called concurrently. A handle
// that is also a Node or a Changer is asked in place of its node, so that a
// file stays usable after its name is gone.
type Handle interface {
	// Read returns 0 and a nil error at the end of the file. Only a Control
	// file may return a short count before its end.
	Read(ctx context.Context, p []byte, off int64) (int, error)
	// Close is called once, last, and does not block for long.
	Close() error
}

// A Sparse is a handle that knows where its file has holes.
type Sparse interface {
	// NextData returns the first offset from off on that is not in a hole, or the size.
	NextData(ctx context.Context, off int64) (int64, error)
}

// A Writer is a handle that can be written to.
type Writer interface {
	Write(ctx context.Context, p []byte, off int64) (int, error)
}

// A Deferrer is a Writer that can take bytes before they are written. All later
// calls on the tree see them, but a failure shows only in a later write, Sync or
// Flush of the handle.
type Deferrer interface {
	WriteLater(ctx context.Context, p []byte, off int64) (int, error)
	Flush(ctx context.Context) error
}

// A Syncer is a handle, or a folder, that acts on fsync(2).
type Syncer interface {
	Sync(ctx context.Context) error
}

// An Allocator is a handle that acts on fallocate(2).
type Allocator interface {
	Allocate(ctx context.Context, mode uint32, off, size int64) error
}

// A Finisher is a handle that acts when its last descriptor is closed. That
// close waits for Finish, which is called at most once, and not at all if a
// process that wrote to the handle was killed while it still held it.
//
// Finding the last close is costly, so a Finisher may also have a method
// Begun() bool, which reports that Finish has nothing left to do.
type Finisher interface {
	Finish(ctx context.Context) error
}

// A Streamer is a handle like a terminal's: it has no offsets, and a blocked
// read does not hold up a write.
type Streamer interface {
	Stream()
}

// ReadHandle returns a handle that reads from r, and closes it if it can.
func ReadHandle(r io.ReaderAt) Handle { return readHandle{r} }

type readHandle struct{ r io.ReaderAt }

func (h readHandle) Read(_ context.Context, p []byte, off int64) (int, error) {
	n, err := h.r.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (h readHandle) Close() error {
	if closer, ok := h.r.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
