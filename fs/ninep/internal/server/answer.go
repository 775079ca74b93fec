package server

import (
	"context"
	"syscall"
	"time"

	"harness/fs/ninep/internal/wire"
)

// answer serves a request, or has the library serve it.
func (s *session) answer(r *request) (wire.Message, error) {
	if err := s.checkRation(r); err != nil {
		return nil, err
	}
	switch r.Type() {
	case wire.Tflush:
		return flush(r), nil
	case wire.Tauth:
		return nil, noAuthFile
	case wire.Tattach:
		return s.attach(r)
	case wire.Twalk, wire.Twalkgetattr, wire.Txattrwalk:
		return s.walk(r)
	case wire.Tlopen:
		return s.openFid(r)
	case wire.Tlcreate:
		return s.create(r)
	case wire.Tread, wire.Treaddir:
		return s.read(r)
	case wire.Twrite:
		return s.useOpen(r, (*openFile).write)
	case wire.Tfsync:
		return s.useOpen(r, (*openFile).sync)
	case wire.Tallocate:
		return s.allocate(r)
	case wire.Tsetattr:
		return s.setAttr(r)
	case wire.Txattrcreate:
		return s.createXattr(r)
	case wire.Tclunk:
		return s.clunk(r)
	case wire.Tremove:
		return s.remove(r)
	case wire.Tlock, wire.Tgetlock:
		return grantLock(r), nil
	case wire.Tgetattr, wire.Tstatfs, wire.Treadlink, wire.Tmkdir, wire.Tsymlink, wire.Tmknod,
		wire.Tlink, wire.Trename, wire.Trenameat, wire.Tunlinkat:
		return s.forward(r, r.Message)
	default:
		return nil, syscall.EOPNOTSUPP
	}
}

// forward has the library answer m on behalf of r.
func (s *session) forward(r *request, m wire.Message) (wire.Message, error) {
	return s.library.call(r.ctx, m.Seal(r.Tag()))
}

// fileOf asks the library which file r's fid stands for. The question travels
// as Tlock, for which the library takes no lock, and arrives at file.Lock.
func (s *session) fileOf(r *request) (*file, error) {
	question := wire.New(wire.Tlock).U32(r.fid).U8(0).U32(0).U64(0).U64(0).U32(uint32(r.Tag())).Text("")
	if _, err := s.forward(r, question); err != nil {
		return nil, err
	}
	if r.found == nil {
		return nil, syscall.EBADF
	}
	return r.found, nil
}

// request returns the call in progress that has the tag, or nil.
func (s *session) request(tag uint16) *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[tag]
}

func done(r *request) wire.Message { return wire.New(r.Type().Reply()) }

func flush(r *request) wire.Message {
	if r.flushes != nil {
		r.flushes.cancel()
		<-r.flushes.answered
	}
	return done(r)
}

func (s *session) attach(r *request) (wire.Message, error) {
	attach, err := s.admit(r.Message)
	if err != nil {
		return nil, err
	}
	if s.isOpen(r.fid) {
		return nil, syscall.EBUSY
	}
	return s.forward(r, attach)
}

// walk serves the requests that bind a new fid. The library lets that replace a
// fid in use, which this module's client relies on to save its clunks.
func (s *session) walk(r *request) (wire.Message, error) {
	body := r.Body()
	if _, newFid := body.U32(), body.U32(); s.isOpen(newFid) {
		return nil, syscall.EBUSY
	}
	reply, err := s.forward(r, r.Message)
	listsXattrs := r.Type() == wire.Txattrwalk && body.Text() == ""
	if err == nil && listsXattrs && reply.Type() != wire.Rlerror && reply.Body().U64() == 1 {
		return done(r).U64(0), nil // the library gives an empty list one NUL
	}
	return reply, err
}

// create passes the tag in place of the group, which is not used, so that
// file.Create can find the request.
func (s *session) create(r *request) (wire.Message, error) {
	body := r.Body()
	fid, name, flags, perm := body.U32(), body.Text(), body.U32(), body.U32()
	if err := body.Err(); err != nil {
		return nil, err
	}
	return s.forward(r, wire.New(wire.Tlcreate).U32(fid).Text(name).U32(flags).U32(perm).U32(uint32(r.Tag())))
}

// setAttr is served here because the library refuses it for a file that is open
// but has lost its name.
func (s *session) setAttr(r *request) (wire.Message, error) {
	body := r.Body()
	_, change := body.U32(), body.Change(time.Now())
	if err := body.Err(); err != nil {
		return nil, err
	}
	f, err := s.fileOf(r)
	if err != nil {
		return nil, err
	}
	return done(r), f.change(r.ctx, change)
}

func (s *session) createXattr(r *request) (wire.Message, error) {
	body := r.Body()
	switch _, _, size := body.U32(), body.Text(), body.U64(); {
	case size > wire.MaxXattr:
		return nil, syscall.E2BIG
	case s.isOpen(r.fid):
		return nil, syscall.EBUSY
	}
	return s.forward(r, r.Message)
}

// remove is served here because the library would unlink even a folder.
func (s *session) remove(r *request) (wire.Message, error) {
	f, err := s.fileOf(r)
	if err == nil {
		err = f.remove(r.ctx)
	}
	if open := s.takeOpen(r.fid); open != nil {
		open.release()
	}
	if _, err := s.forget(r); err != nil {
		return nil, err
	}
	return done(r), err
}

// forget has the library drop r's fid, even if r is flushed.
func (s *session) forget(r *request) (wire.Message, error) {
	return s.library.call(context.WithoutCancel(r.ctx), wire.New(wire.Tclunk).U32(r.fid).Seal(r.Tag()))
}

// grantLock reports no conflict. Linux has by then taken the lock among its own
// processes, and nodes have no locks.
func grantLock(r *request) wire.Message {
	const granted, unlocked = 0, 2
	if r.Type() == wire.Tlock {
		return done(r).U8(granted)
	}
	body := r.Body()
	_, _ = body.U32(), body.U8()
	return append(done(r).U8(unlocked), body.Rest()...)
}
