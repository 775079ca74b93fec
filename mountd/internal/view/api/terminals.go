package api

import (
	"context"
	"sync"
	"time"

	"harness/mountd/internal/core/job"
)

// hangUpPatience is how long commands get to end once they are hung up.
const hangUpPatience = 5 * time.Second

// terminals are the jobs that have a client's terminal, or must end with its socket.
// The zero value is ready to use.
type terminals struct {
	open sync.Map // *job.Job → the context.CancelFunc that ends its connection
}

func (t *terminals) add(j *job.Job, disconnect context.CancelFunc) (remove func()) {
	t.open.Store(j, disconnect)
	return func() { t.open.Delete(j) }
}

// hangUp ends the connections of commands on terminals, and waits a while for
// those to end. It comes before the host closes, since no signal reaches a job
// after that, and a shell would be saved with nobody left to type in it.
func (s *Server) hangUp() {
	ctx, cancel := context.WithTimeout(s.ctx, hangUpPatience)
	defer cancel()
	var ended sync.WaitGroup
	for j, disconnect := range s.terminals.open.Range {
		disconnect.(context.CancelFunc)()
		ended.Go(func() { _, _ = j.(*job.Job).Wait(ctx) })
	}
	ended.Wait()
}
