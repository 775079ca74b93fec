// Package server serves a tree of nodes to one 9P2000.L connection.
//
// The server of hugelgupf/p9 keeps the fids and serves the name space: walks,
// listings, attributes, links, creating, renaming and removing. It cannot serve
// a call that may block. It has no contexts, so Tflush and a lost connection
// only wait; it holds its rename lock and a path's lock through an open, a read
// or a write; and it holds the whole fid table through a close. So a session
// stands in front of it, which checks the attach, serves open files and Tflush
// by itself, and passes on the rest. Each session has a library server of its
// own, so connections share no lock. The library keeps a small record of each
// name that was walked to, until the connection ends.
package server

import (
	"bufio"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// maxRequests bounds the calls in progress, each of which may hold a buffer.
const maxRequests = 4096

// Config says what is served, and to whom.
type Config struct {
	Root      fs.Dir
	Authorize func(uname, aname string) bool // nil admits everyone
	Untrusted bool
	Log       *slog.Logger
}

type session struct {
	Config
	ctx     context.Context // ends with the connection
	end     context.CancelCauseFunc
	conn    io.ReadWriteCloser
	msize   int
	seed    maphash.Seed // of qid paths; secret, so that a guest cannot aim at a collision
	library *library
	buffers buffers
	ration  *ration
	climbs  climbs
	running sync.WaitGroup
	sending sync.Mutex

	mu       sync.Mutex
	requests map[uint16]*request
	open     map[uint32]*openFile
	ordered  struct { // the latest write that others may have to wait for
		fid      uint32
		answered chan struct{}
	}
}

// A request is a call in progress.
type request struct {
	wire.Message
	ctx      context.Context // ends when the call is flushed
	cancel   context.CancelFunc
	answered chan struct{}
	flushes  *request // for Tflush, the call to end
	fid      uint32   // the first field, which in most requests is a fid
	loan     loan
	found    *file // the answer to session.fileOf
}

// Serve answers conn until it ends, and closes it and all that it opened.
func Serve(conn io.ReadWriteCloser, config Config) error {
	s := &session{
		Config: config, conn: conn, seed: maphash.MakeSeed(), ration: newRation(config.Untrusted),
		requests: map[uint16]*request{}, open: map[uint32]*openFile{},
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	closed := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		_ = conn.Close()
		close(closed)
	})
	s.end(s.run())
	<-closed
	s.running.Wait()
	if s.library != nil {
		s.library.stop()
	}
	for _, open := range s.open {
		open.release()
	}
	if err := context.Cause(s.ctx); !hungUp(err) {
		return err
	}
	return nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, net.ErrClosed)
}

func (s *session) run() error {
	attach, err := s.greet()
	if err != nil {
		return err
	}
	s.library = startLibrary(s, s.end)
	version := wire.New(wire.Tversion).U32(uint32(s.msize)).Text(wire.ExtendedVersion)
	if _, err := s.library.call(s.ctx, version.Seal(0)); err != nil {
		return err
	}
	reply, err := s.library.call(s.ctx, attach)
	if err != nil {
		return err
	}
	s.send(reply)

	input := bufio.NewReaderSize(s.conn, smallBuffer)
	for {
		var lent loan
		m, err := wire.Read(input, s.msize, func(size int) []byte { return s.buffers.get(&lent, wire.WriteHeaderSize, size) })
		if err != nil {
			return err
		}
		if err := s.startRationed(m, lent); err != nil {
			return err
		}
	}
}

// start records a request before the next is read, so a flush always finds it.
func (s *session) start(m wire.Message, lent loan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Tag() == wire.NoTag || s.requests[m.Tag()] != nil {
		return fs.Errorf(syscall.EPROTO, "the 9P client sent tag %d, which is not free", m.Tag())
	}
	r := &request{Message: m, loan: lent, answered: make(chan struct{}), fid: m.Body().U32()}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	answer := s.answer
	if m.Type() == wire.Tflush {
		r.flushes = s.requests[m.Body().U16()]
	} else if len(s.requests) >= maxRequests {
		answer = func(*request) (wire.Message, error) { return nil, syscall.EAGAIN }
		r.Message = wire.New(m.Type()).Seal(m.Tag())
	}
	s.requests[m.Tag()] = r
	before := s.order(r)
	s.running.Go(func() {
		defer s.ration.endCall()
		var reply wire.Message
		err := awaitEarlier(r.ctx, before)
		if err == nil {
			reply, err = answer(r)
		}
		s.finish(r, reply, err)
	})
	return nil
}

func awaitEarlier(ctx context.Context, before chan struct{}) error {
	if before == nil {
		return nil
	}
	select {
	case <-before:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// order returns what r must wait for, if anything. Large writes that a client
// overlaps would otherwise leave holes for the file's readers to see.
func (s *session) order(r *request) (before chan struct{}) {
	if r.Type() != wire.Twrite || len(r.Message) < wire.OrderedWrite {
		return nil
	}
	if s.ordered.fid == r.fid {
		before = s.ordered.answered
	}
	s.ordered.fid, s.ordered.answered = r.fid, r.answered
	return before
}

func (s *session) finish(r *request, reply wire.Message, err error) {
	// Without a reply, Linux repeats a flushed call after the signal. That is
	// right for a read, but a write may have started a command.
	repeatable := r.Type() == wire.Tread || r.Type() == wire.Tlopen
	silent := err != nil && r.ctx.Err() != nil && repeatable
	if err != nil {
		reply = wire.Error(s.failure(err))
	}
	// The tag is free before the client can learn that it is, and no Rflush can
	// overtake the reply.
	s.sending.Lock()
	s.mu.Lock()
	delete(s.requests, r.Tag())
	s.mu.Unlock()
	if !silent {
		s.send(reply.Seal(r.Tag()))
	}
	s.sending.Unlock()
	r.cancel()
	close(r.answered)
	s.buffers.put(r.loan)
}

func (s *session) send(reply wire.Message) {
	if _, err := s.conn.Write(reply); err != nil {
		s.end(err)
	}
}

// failure returns the kind of err. 9P carries no more than that, so the text of
// an error that has no better kind than EIO is logged.
func (s *session) failure(err error) syscall.Errno {
	kind := fs.Errno(err)
	if kind == syscall.EIO {
		s.Log.Warn("a 9P call failed", "error", err)
	}
	return kind
}
