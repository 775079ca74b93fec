package server

import (
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// openFid opens a file. The library never learns that the fid is open, except
// for a folder, which it lists.
func (s *session) openFid(r *request) (wire.Message, error) {
	body := r.Body()
	_, flags := body.U32(), int(body.U32()&wire.OpenFlags)
	if err := body.Err(); err != nil {
		return nil, err
	}
	f, err := s.fileOf(r)
	if err != nil {
		return nil, err
	}
	at, err := f.locate(r.ctx)
	if err != nil {
		return nil, err
	}
	node, isFile := at.node.(fs.File)
	switch {
	case at.attr.Type() == syscall.S_IFDIR:
		return s.forward(r, r.Message)
	case at.attr.Type() == syscall.S_IFLNK:
		return nil, syscall.ELOOP
	case at.attr.Type() != syscall.S_IFREG || !isFile:
		return nil, syscall.ENXIO
	case s.isOpen(r.fid):
		return nil, syscall.EBUSY
	}
	handle, err := node.Open(r.ctx, flags&^(syscall.O_CREAT|syscall.O_EXCL))
	if err != nil {
		return nil, err
	}
	// The name may have passed to another file since the walk.
	if opened, ok := handle.(fs.Node); ok {
		if attr, err := opened.Stat(r.ctx); err == nil {
			at.attr.Ino = attr.Ino
		}
	}
	if err := s.adopt(r.fid, f, newOpenFile(handle, at, flags)); err != nil {
		return nil, err
	}
	qid := at.qid(at.attr)
	return done(r).U8(uint8(qid.Type)).U32(qid.Version).U64(qid.Path).U32(0), nil
}

// adopt binds an open file to fid, or closes it.
func (s *session) adopt(fid uint32, f *file, open *openFile) error {
	s.mu.Lock()
	taken := s.open[fid] != nil
	if !taken {
		s.open[fid] = open
		f.open.Store(open)
	}
	s.mu.Unlock()
	if taken {
		open.release()
		return syscall.EBUSY
	}
	return nil
}

func (s *session) openOf(fid uint32) *openFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[fid]
}

func (s *session) isOpen(fid uint32) bool { return s.openOf(fid) != nil }

// takeOpen returns the open file of fid, if any, for the caller to release.
func (s *session) takeOpen(fid uint32) *openFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open[fid]
	delete(s.open, fid)
	return open
}

// useOpen serves r from its open file. Any other fid is a folder or an extended
// attribute, which are the library's.
func (s *session) useOpen(r *request, use func(*openFile, *request) (wire.Message, error)) (wire.Message, error) {
	open := s.openOf(r.fid)
	if !open.hold() {
		return s.forward(r, r.Message)
	}
	defer open.release()
	return use(open, r)
}

func (s *session) read(r *request) (wire.Message, error) {
	const replyHeader = wire.HeaderSize + 4
	body := r.Body()
	fid, offset, count := body.U32(), body.Size(), min(body.U32(), uint32(s.msize-replyHeader))
	if err := body.Err(); err != nil {
		return nil, err
	}
	open := s.openOf(fid)
	if r.Type() == wire.Treaddir || !open.hold() {
		return s.forward(r, wire.New(r.Type()).U32(fid).U64(uint64(offset)).U32(count))
	}
	defer open.release()
	if open.access == syscall.O_WRONLY {
		return nil, syscall.EBADF
	}
	buffer := s.buffers.get(&r.loan, replyHeader, replyHeader+int(count))
	n, err := open.handle.Read(r.ctx, buffer[replyHeader:], offset)
	if err != nil {
		return nil, err
	}
	return wire.Start(buffer, r.Type().Reply()).U32(uint32(n))[:replyHeader+n], nil
}

func (s *session) allocate(r *request) (wire.Message, error) {
	body := r.Body()
	_, mode, offset, length := body.U32(), body.U32(), body.Size(), body.Size()
	if err := body.Err(); err != nil {
		return nil, err
	}
	open := s.openOf(r.fid)
	if !open.hold() {
		return nil, syscall.EBADF
	}
	defer open.release()
	allocator, ok := open.handle.(fs.Allocator)
	switch {
	case open.access == syscall.O_RDONLY:
		return nil, syscall.EBADF
	case !ok:
		return nil, syscall.EOPNOTSUPP
	}
	return done(r), allocator.Allocate(r.ctx, mode, offset, length)
}

func (s *session) clunk(r *request) (wire.Message, error) {
	open := s.takeOpen(r.fid)
	reply, err := s.forget(r)
	if open == nil {
		return reply, err
	}
	defer open.release()
	return done(r), open.finish(r.ctx)
}
