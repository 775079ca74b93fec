package server

import (
	"context"
	"sync/atomic"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// An openFile is a handle that is closed once its fid and all calls have let go.
type openFile struct {
	handle  fs.Handle
	at      place // where it was opened; the name may be gone
	access  int
	holders atomic.Int32
	written atomic.Bool
	torn    atomic.Bool // a write was given up, so what was written is not whole
}

func newOpenFile(handle fs.Handle, at place, flags int) *openFile {
	open := &openFile{handle: handle, at: at, access: flags & syscall.O_ACCMODE}
	open.holders.Store(1)
	return open
}

// hold keeps the handle open until release. It fails if o is nil or closed.
func (o *openFile) hold() bool {
	for o != nil {
		holders := o.holders.Load()
		if holders == 0 {
			break
		}
		if o.holders.CompareAndSwap(holders, holders+1) {
			return true
		}
	}
	return false
}

func (o *openFile) release() {
	if o.holders.Add(-1) == 0 {
		_ = o.handle.Close() // what can fail at a close does so in Finish
	}
}

func (o *openFile) write(r *request) (wire.Message, error) {
	body := r.Body()
	_, offset, data := body.U32(), body.Size(), body.Data()
	if err := body.Err(); err != nil {
		return nil, err
	}
	writer, ok := o.handle.(fs.Writer)
	if !ok || o.access == syscall.O_RDONLY {
		return nil, syscall.EBADF
	}
	n, err := writer.Write(r.ctx, data, offset)
	if n > 0 {
		o.written.Store(true)
	}
	if err != nil && r.ctx.Err() != nil {
		o.torn.Store(true)
	}
	if err != nil && (n == 0 || n == len(data) || !outOfRoom(err)) {
		return nil, err
	}
	return done(r).U32(uint32(n)), nil
}

// outOfRoom reports the errors before which write(2) returns a short count.
func outOfRoom(err error) bool {
	kind := fs.Errno(err)
	return kind == syscall.ENOSPC || kind == syscall.EDQUOT || kind == syscall.EFBIG
}

func (o *openFile) sync(r *request) (wire.Message, error) {
	if syncer, ok := o.handle.(fs.Syncer); ok {
		return done(r), syncer.Sync(r.ctx)
	}
	return done(r), nil
}

func (o *openFile) finish(ctx context.Context) error {
	if finisher, ok := o.handle.(fs.Finisher); ok && o.written.Load() && !o.torn.Load() {
		return finisher.Finish(ctx)
	}
	return nil
}
