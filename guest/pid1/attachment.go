package pid1

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/link"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// Output up to this size is copied in with the messages around it, to save a frame.
const smallOutput = 4 << 10

// An attachment is the stream on which one host follows a job.
type attachment struct {
	stream    *mux.Stream
	job       atomic.Pointer[job]
	gone      chan struct{} // closed when the host says no more
	abandoned bool          // valid once gone
}

func follow(stream *mux.Stream) *attachment {
	at := &attachment{stream: stream, gone: make(chan struct{})}
	go at.listen()
	return at
}

func (s *server) serveStart(conn *link.Conn, stream *mux.Stream, body []byte) {
	var request protocol.Start
	if protocol.Decode(body, &request) != nil || conn.Err() != nil {
		return
	}
	at := follow(stream)
	j, err := s.jobs.start(&request, origin{conn, request.Serial}, at.gone)
	if err != nil {
		sendReply(stream, protocol.ReplyTo(0, err))
		return
	}
	at.serve(j, protocol.Offsets{})
	_ = stream.Close() // in the same frame as the exit
	if <-at.gone; at.abandoned {
		s.jobs.kill(j, false)
		s.jobs.release(j)
	}
}

func (s *server) serveAttach(stream *mux.Stream, body []byte) {
	var request protocol.Attach
	if protocol.Decode(body, &request) != nil {
		return
	}
	j := s.jobs.find(request.ID)
	if j == nil {
		sendReply(stream, protocol.ReplyTo(0, fs.Errorf(unix.ENOENT, "the guest has no job %s", request.ID)))
		return
	}
	follow(stream).serve(j, request.From)
}

// listen takes the host's messages, none of which can wait on the job.
func (at *attachment) listen() {
	defer func() {
		close(at.gone)
		if j := at.job.Load(); j != nil {
			j.detach(at)
		}
	}()
	messages := protocol.Reader{From: at.stream}
	for {
		kind, body, err := messages.Next(protocol.MaxBody)
		if at.abandoned = err == nil && kind == protocol.Abandon; at.abandoned || err != nil {
			return
		}
		var stored protocol.Offsets
		var size protocol.Size
		switch j := at.job.Load(); {
		case j == nil:
		case kind == protocol.Stored && protocol.Decode(body, &stored) == nil:
			j.forget(at, stored)
		case kind == protocol.Resize && protocol.Decode(body, &size) == nil:
			j.resize(size)
		}
	}
}

// serve sends the reply, the output and the exit, unless it is detached first.
func (at *attachment) serve(j *job, from protocol.Offsets) {
	reply := j.attach(at, from)
	defer j.detach(at)
	at.job.Store(j)
	select {
	case <-at.gone:
		return
	default:
	}
	sent := reply.From
	batch := protocol.Append(make([]byte, 0, 128), protocol.Answer, reply)
	for last := false; !last; batch = batch[:0] {
		var direct []byte
		batch, direct, last = j.gather(at, &sent, batch)
		for _, p := range [...][]byte{batch, direct} {
			if _, err := at.stream.Write(p); err != nil {
				return
			}
		}
	}
}

func (j *job) attach(at *attachment, from protocol.Offsets) *protocol.Reply {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attachment != nil {
		j.attachment.stream.Interrupt()
	}
	j.attachment = at
	j.token++
	for i := range j.outputs {
		j.outputs[i].forget(from[i])
	}
	j.news.Broadcast()
	j.room.Broadcast()
	return &protocol.Reply{Token: j.token, PID: j.first, Input: j.inputReceived, From: protocol.Offsets{j.outputs[0].start, j.outputs[1].start}}
}

func (j *job) detach(at *attachment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attachment != at {
		return
	}
	j.attachment = nil
	_ = at.stream.SetWriteDeadline(longAgo()) // it can't fail
	j.news.Broadcast()
	j.room.Broadcast()
}

func (j *job) forget(at *attachment, stored protocol.Offsets) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attachment != at {
		return
	}
	for i := range j.outputs {
		j.outputs[i].forget(stored[i])
	}
	j.room.Broadcast()
}

// gather waits until there is something to send, and adds it to batch. The body
// of the last message may be left in the ring, as direct.
func (j *job) gather(at *attachment, sent *protocol.Offsets, batch []byte) (_, direct []byte, last bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for ; j.attachment == at; j.news.Wait() {
		finished := j.ended
		// Whichever has sent less goes first, so that a flood can't starve the other.
		first := 0
		if sent[1] < sent[0] {
			first = 1
		}
		for _, i := range [...]int{first, 1 - first} {
			o := &j.outputs[i]
			if p := o.from(sent[i]); len(p) > 0 {
				p = p[:min(len(p), protocol.MaxBody)]
				sent[i] += int64(len(p))
				batch = protocol.AppendHeader(batch, protocol.Stdout+protocol.Kind(i), len(p))
				if len(p) > smallOutput {
					return batch, p, false
				}
				batch = append(batch, p...)
			}
			finished = finished && o.complete && sent[i] == o.end
		}
		if finished {
			return protocol.Append(batch, protocol.Exited, &j.exit), nil, true
		}
		if len(batch) > 0 {
			return batch, nil, false
		}
	}
	return nil, nil, true
}
