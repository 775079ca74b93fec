package e2b

import (
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

const maxForks = 100

type forkResult struct {
	Sandbox *access       `json:"sandbox,omitempty"`
	Error   *call.Failure `json:"error,omitempty"`
}

func (s *Server) fork(c *call.Call) error {
	body := struct {
		Timeout *seconds `json:"timeout"`
		Count   int      `json:"count"`
	}{Count: 1}
	source, err := find(c, &body)
	if err != nil {
		return err
	}
	if body.Count < 1 || body.Count > maxForks {
		return fs.Errorf(syscall.EINVAL, "count is %d; give 1 to %d", body.Count, maxForks)
	}
	ttl, err := body.Timeout.or(usualTimeout)
	if err != nil {
		return err
	}
	forks, err := makeForks(c, source, body.Count, wire.Keys{"ttl": {ttl.String()}, "on_ttl": {onTTLOf(source)},
		"label": {templateLabel + "=" + templateOf(source), keptMemoryLabel + "-", requestLabel + "-", publicLabel + "-"}})
	if len(forks) == 0 {
		return err
	}
	results := make([]forkResult, body.Count)
	for i := range results {
		failure := err
		if i < len(forks) {
			failure = nil
			if s.publisherOf(source) != nil {
				failure = publish(c, forks[i])
			}
		}
		if failure != nil {
			results[i].Error = call.FailureOf(failure)
		} else {
			results[i].Sandbox = new(accessOf(c, forks[i]))
		}
	}
	return c.Send(http.StatusCreated, results)
}

// makeForks returns forks of one instant, and why there are fewer than count.
func makeForks(c *call.Call, source wire.Sandbox, count int, keys wire.Keys) (forks []wire.Sandbox, err error) {
	if count > 1 && len(c.Key.Sandboxes) == 0 {
		return call.Ask(c, ops.ForkMany{On: on(source), ForkMany: wire.ForkMany{Count: count, Keys: keys}})
	}
	// A batch numbers its names, and this key's are given. The others start where the first did.
	for ref := ""; len(forks) < count; ref = forks[0].Name + "@" + forks[0].Head {
		fork, err := underFreeName(c, func(name string) (wire.Sandbox, error) {
			return call.Ask(c, ops.Fork{On: on(source), Fork: wire.Fork{Name: name, Ref: ref, Keys: keys}})
		})
		if err != nil {
			return forks, err
		}
		forks = append(forks, fork)
	}
	return forks, nil
}
