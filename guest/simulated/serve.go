package simulated

import (
	"syscall"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// serve acts on the messages that have arrived on a stream.
func (g *Guest) serve(s *stream) {
	for {
		kind, body, ok := s.peek()
		if !ok || kind == protocol.OpenStart && (g.Frozen || g.Halted) {
			return
		}
		s.In = s.In[protocol.HeaderSize+len(body):]
		switch s.Purpose {
		case 0:
			s.Purpose = kind
			g.open(s, body)
		case protocol.OpenControl:
			g.control(s, kind, body)
		default:
			g.tellJob(s, kind, body)
		}
	}
}

func (g *Guest) open(s *stream, body []byte) {
	switch s.Purpose {
	case protocol.OpenControl:
	case protocol.OpenStart:
		var start protocol.Start
		g.panicIf(protocol.Decode(body, &start))
		if j, err := g.start(&start); err != nil {
			s.refuse(err)
		} else {
			j.attach(s, protocol.Offsets{})
		}
	case protocol.OpenAttach:
		var attach protocol.Attach
		g.panicIf(protocol.Decode(body, &attach))
		if j := g.held(attach.ID); j == nil {
			s.refuse(fs.Errorf(syscall.ENOENT, "the guest has no job %s", attach.ID))
		} else {
			j.attach(s, attach.From)
		}
	case protocol.OpenInput:
		var name protocol.Attachment
		g.panicIf(protocol.Decode(body, &name))
		if j := g.held(name.ID); j != nil {
			s.Job, s.Token = j.Number, name.Token
		}
	default:
		s.refuse(unsupported(s.Purpose))
	}
}

func (g *Guest) control(s *stream, kind protocol.Kind, body []byte) {
	var request protocol.Request
	g.panicIf(protocol.Decode(body, &request))
	var err error
	switch kind {
	case protocol.Freeze:
		err = g.Root.sync(g.hardware.Disk)
		g.Frozen = err == nil
	case protocol.Wake:
		g.Name = request.Hostname
		g.thaw()
	case protocol.Thaw:
		g.thaw()
	case protocol.Grow: // its volume always takes the whole disk
	case protocol.Shutdown:
		g.Halted = true
		for _, j := range g.Jobs {
			j.end(protocol.Exit{Signal: uint8(syscall.SIGTERM)})
		}
		err = g.Root.sync(g.hardware.Disk)
	case protocol.Signal:
		err = g.signal(request.Job, request.Signal)
	case protocol.Release:
		if j := g.held(request.Job); j != nil {
			j.Released = true
		}
	default:
		err = unsupported(kind)
	}
	if request.Call == 0 {
		return
	}
	reply := protocol.ReplyTo(request.Call, err)
	for _, j := range g.Jobs {
		if kind == protocol.Wake && !j.Released {
			reply.Jobs = append(reply.Jobs, j.ID)
		}
	}
	s.send(protocol.Answer, reply)
}

// thaw panics where a real guest would go on and spoil its filesystem.
func (g *Guest) thaw() {
	g.panicIf(g.Root.matches(g.hardware.Disk))
	g.Frozen = false
}

func unsupported(kind protocol.Kind) error {
	return fs.Errorf(syscall.ENOSYS, "a simulated guest does not serve request %d", kind)
}
