package pid1

import (
	"io"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

const endOfFileKey = "\x04"

// serveInput feeds a job. Input that the job can't take any more is dropped.
func (s *server) serveInput(stream *mux.Stream, body []byte) {
	var name protocol.Attachment
	if protocol.Decode(body, &name) != nil {
		return
	}
	j := s.jobs.find(name.ID)
	if j == nil || j.stdin == nil {
		_, _ = io.Copy(io.Discard, stream) // until the host hangs up
		return
	}
	messages := protocol.Reader{From: stream}
	for {
		kind, data, err := messages.Next(protocol.MaxBody)
		if err != nil {
			return
		}
		j.feed(name.Token, kind, data)
	}
}

// feed counts bytes before it writes them. They are then sure to reach the job,
// whatever becomes of the link, and the next attachment must not send them again.
func (j *job) feed(token uint64, kind protocol.Kind, data []byte) {
	j.inputOrder.Lock()
	defer j.inputOrder.Unlock()
	j.mu.Lock()
	current := token == j.token
	if current && kind == protocol.Input {
		j.inputReceived += int64(len(data))
	}
	j.mu.Unlock()
	// An error means that the job has ended or has closed its input.
	switch {
	case !current:
	case kind == protocol.Input:
		_, _ = j.stdin.Write(data)
	case kind == protocol.InputEnd && j.terminal != nil:
		_, _ = j.stdin.WriteString(endOfFileKey)
	case kind == protocol.InputEnd:
		_ = j.stdin.Close()
	}
}
