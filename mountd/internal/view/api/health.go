package api

import (
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// probePatience is how long /readyz waits for the choice of a back end, whose
// trial boots go on regardless.
const probePatience = 5 * time.Second

func getHealth(q *request) (wire.Health, error) {
	if q.draining.Load() {
		return wire.Health{}, fs.Errorf(syscall.ESHUTDOWN, "the daemon is shutting down; try again when it is back")
	}
	return wire.Health{Status: "ok", Version: q.Host.Version}, nil
}

func getReadiness(q *request) (wire.Health, error) {
	select {
	case backend := <-q.probe.DoChan("", func() (any, error) { return q.Host.DefaultBackend(), nil }):
		if backend.Val == ops.NoBackend {
			return wire.Health{}, fs.Errorf(syscall.EAGAIN, "no back end works here; harness doctor says why")
		}
		return getHealth(q)
	case <-time.After(probePatience):
		q.retryAfter(probePatience)
		return wire.Health{}, fs.Errorf(syscall.EAGAIN, "the back ends are still being tried; ask again")
	}
}
