package ops

import (
	"context"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// servicePatience is short beside a build's, as the user may have broken the server since.
const servicePatience = time.Minute

// serving runs a command that may boot the sandbox, and then waits for its server.
func (c *call) serving(command func(context.Context) error) error {
	before := c.sandbox.ServiceStarts()
	if err := command(c.ctx); err != nil {
		return err
	}
	c.awaitServer(c.sandbox, before)
	return nil
}

// awaitServer waits for a running template's readiness check, if its start command
// has run again. A server that fails does not undo the command, so that is a note.
func (c *call) awaitServer(s *sandbox.Sandbox, startsBefore int64) {
	if s.ServiceStarts() == startsBefore || s.Info().Shape.Service.Ready == "" {
		return
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, servicePatience, fs.Errorf(syscall.ETIMEDOUT, "its check has not passed in %s", servicePatience))
	defer cancel()
	if err := s.AwaitService(ctx); err != nil {
		c.notes = append(c.notes, "the server is not ready: "+err.Error()+"; see the job "+sandbox.ServiceJob)
	}
}
