package sandbox

import (
	"context"
	"time"
)

// An Event is a lifecycle step, or a job, that has ended.
type Event struct {
	Step string
	Took time.Duration
	Err  error
}

// observe logs a step and tells the extensions.
func (s *Sandbox) observe(step string, began time.Time, err error) error {
	took := time.Since(began)
	if err != nil {
		s.log.Warn("step failed", "step", step, "took", took, "error", err)
	} else {
		s.log.Info("step done", "step", step, "took", took)
	}
	s.tellStep(step, err)
	s.announce(Event{Step: step, Took: took, Err: err})
	return err
}

// step is do for a command that is worth an event.
func (s *Sandbox) step(ctx context.Context, name string, command func(context.Context) error) error {
	return s.do(ctx, func(ctx context.Context) error { return s.observe(name, time.Now(), command(ctx)) })
}

func (s *Sandbox) announce(event Event) {
	s.host.extensions.each(func(e Extension) { e.Observe(s, event) })
}
