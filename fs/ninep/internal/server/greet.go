package server

import (
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// What a client may cost before it has attached.
const (
	maxGreetings = 8
	greetingTime = 30 * time.Second
)

// greet answers the client up to its first attach, which it checks and returns
// in the form that the library takes.
func (s *session) greet() (wire.Message, error) {
	// A guest may be paused for any length of time, and trusts its one client.
	if s.Authorize != nil {
		timer := time.AfterFunc(greetingTime, func() {
			s.end(fs.Errorf(syscall.ETIMEDOUT, "the 9P client did not attach within %v", greetingTime))
		})
		defer timer.Stop()
	}
	for range maxGreetings {
		m, err := wire.Read(s.conn, wire.MinSize, nil)
		if err != nil {
			return nil, err
		}
		switch {
		case m.Type() == wire.Tversion:
			s.send(s.negotiate(m.Body()).Seal(m.Tag()))
		case m.Type() == wire.Tauth:
			s.send(wire.Error(noAuthFile).Seal(m.Tag()))
		case m.Type() == wire.Tattach && s.msize != 0:
			attach, err := s.admit(m)
			if err != nil {
				s.send(wire.Error(err).Seal(m.Tag()))
			}
			return attach, err
		default:
			s.send(wire.Error(syscall.EACCES).Seal(m.Tag()))
		}
	}
	return nil, fs.Errorf(syscall.EPROTO, "the 9P client sent %d messages without attaching", maxGreetings)
}

// noAuthFile is how diod says that Tauth is not needed, so its tools expect it.
const noAuthFile = syscall.ENOENT

func (s *session) negotiate(body *wire.Decoder) wire.Message {
	msize, version := min(body.U32(), wire.MaxSize), body.Text()
	s.msize = int(msize)
	switch {
	case msize < wire.MinSize || !strings.HasPrefix(version, wire.Version):
		s.msize, version = 0, "unknown"
	case version != wire.ExtendedVersion:
		version = wire.Version
	}
	return wire.New(wire.Tversion.Reply()).U32(msize).Text(version)
}

// admit checks an attach and returns it without its names: they may be a token,
// and the library would take aname for a path.
func (s *session) admit(attach wire.Message) (wire.Message, error) {
	body := attach.Body()
	fid, _, uname, aname := body.U32(), body.U32(), body.Text(), body.Text()
	if err := body.Err(); err != nil {
		return nil, err
	}
	if s.Authorize != nil && !s.Authorize(uname, aname) {
		return nil, fs.Errorf(syscall.EACCES, "a 9P client was refused; it must attach with the token as its aname or uname")
	}
	return wire.New(wire.Tattach).U32(fid).U32(wire.NoID).Text("").Text("").U32(wire.NoID).Seal(attach.Tag()), nil
}
