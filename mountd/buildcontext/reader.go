package buildcontext

import (
	"errors"
	"io"
	"sync/atomic"
)

// A Reader gives what Pack writes.
type Reader struct {
	*io.PipeReader
	failure atomic.Pointer[error]
}

// Reader packs the folder as it is read. It must be closed.
func (f Folder) Reader() *Reader {
	pipe, w := io.Pipe()
	r := &Reader{PipeReader: pipe}
	go func() {
		err := f.Pack(w)
		if !errors.Is(err, io.ErrClosedPipe) {
			r.failure.Store(&err)
		}
		_ = w.CloseWithError(err)
	}()
	return r
}

// Failure says why the folder could not be read, if it could not.
func (r *Reader) Failure() error {
	if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}
