package api

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"harness/fs"
	"harness/mountd/internal/view/web"
	"harness/mountd/wire"
)

// An ending is the saving of the sandboxes, which happens once. The zero value is ready to use.
type ending struct {
	once sync.Once
	err  error
	// answering is held for reading by each client that waits to hear how it went.
	answering sync.RWMutex
}

// End pauses the sandboxes, and names those that could not be saved. It returns
// when the clients that asked for the shutdown have been told the same.
func (s *Server) End() error {
	err := s.saveAll()
	s.ending.answering.Lock()
	defer s.ending.answering.Unlock()
	return err
}

func (s *Server) saveAll() error {
	s.ending.once.Do(func() {
		s.draining.Store(true)
		s.hangUp()
		s.Agents.Close()
		s.ending.err = s.Host.Close()
	})
	return s.ending.err
}

// shutDown sends its whole answer itself, as the daemon may be gone a moment later.
func shutDown(q *request) error {
	q.ending.answering.RLock()
	defer q.ending.answering.RUnlock()
	q.Ops.Record(q.caller.Caller, "shutdown", nil)
	q.Shutdown()
	status, answer := http.StatusOK, []byte(`{"ok":true}`)
	if err := q.saveAll(); err != nil {
		status = web.StatusOf(fs.Errno(err))
		answer, _ = json.Marshal(wire.ErrorOf(err)) // strings always encode
	}
	control := http.NewResponseController(q.w)
	_ = control.SetWriteDeadline(time.Now().Add(hangUpPatience))
	q.w.Header().Set("Content-Type", "application/json")
	q.w.Header().Set("Content-Length", strconv.Itoa(len(answer)+1))
	q.w.WriteHeader(status)
	if _, err := q.w.Write(append(answer, '\n')); err != nil {
		return err
	}
	return control.Flush()
}
