package pid1

import (
	"sync"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// serve answers one host, until another starts the link anew.
func (s *server) serve(h *host) {
	if s.tunnel != nil {
		s.tunnel.resetAll()
	}
	for {
		stream, err := h.mux.Accept()
		if err != nil {
			return
		}
		go s.serveStream(h, stream)
	}
}

func (s *server) serveStream(h *host, stream *mux.Stream) {
	defer func() { _ = stream.Close() }()
	kind, body, err := (&protocol.Reader{From: stream}).Next(protocol.MaxStart)
	if err != nil {
		return
	}
	switch kind {
	case protocol.OpenControl:
		s.serveControl(h, stream)
	case protocol.OpenFiles:
		_ = ninep.Serve(protocol.Socket{Stream: stream}, s.disk, ninep.ServeOptions{}) // the host sees it end
	case protocol.OpenView:
		s.serveView(stream)
	case protocol.OpenMounts:
		serveMounts(stream)
	case protocol.OpenStart:
		s.serveStart(h.link, stream, body)
	case protocol.OpenAttach:
		s.serveAttach(stream, body)
	case protocol.OpenInput:
		s.serveInput(stream, body)
	case protocol.OpenPort:
		servePort(stream, body)
	case protocol.OpenPut:
		s.placed.serve(stream, body)
	case protocol.OpenWatch:
		serveWatch(stream, body)
	case protocol.OpenUser:
		serveUser(stream, body)
	default:
		sendReply(stream, protocol.ReplyTo(0, unknown(kind)))
	}
}

func (s *server) serveControl(h *host, stream *mux.Stream) {
	messages := protocol.Reader{From: stream}
	var replying sync.Mutex
	reply := func(r *protocol.Reply) {
		replying.Lock()
		defer replying.Unlock()
		sendReply(stream, r)
	}
	for {
		kind, body, err := messages.Next(protocol.MaxBody)
		var request protocol.Request
		if err != nil || protocol.Decode(body, &request) != nil || h.link.Err() != nil {
			return
		}
		switch kind {
		case protocol.Freeze, protocol.Thaw, protocol.Wake, protocol.Grow, protocol.Shutdown:
			h.note(kind, &request)
			s.machine.submit(kind, request, reply)
		case protocol.Mount, protocol.Unmount:
			// On a frozen disk this waits for the thaw, which comes on this stream.
			go func() { reply(protocol.ReplyTo(request.Call, s.shares.change(kind, request.Shares))) }()
		case protocol.Present:
			s.machine.heard.Store(true)
		case protocol.Signal:
			reply(protocol.ReplyTo(request.Call, s.jobs.signal(request.Job, request.Signal)))
		case protocol.Release:
			s.jobs.releaseID(request.Job, origin{h.link, request.Serial})
		default:
			reply(protocol.ReplyTo(request.Call, unknown(kind)))
		}
	}
}

// sendReply can fail only when the host has gone, and then nobody is left to tell.
func sendReply(stream *mux.Stream, reply *protocol.Reply) {
	_, _ = stream.Write(protocol.Append(nil, protocol.Answer, reply))
}

func unknown(kind protocol.Kind) error {
	return fs.Errorf(syscall.ENOSYS, "this guest's init is too old for request %d; stop and start the sandbox to get a new one", kind)
}
