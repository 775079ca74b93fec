package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// The wildcard is not {id}, since the sandbox need not be there any more.
func trailRoutes() []route {
	after := parameter{"after", "give only the events after the one of this id"}
	list := asksThen(ops.Trail{}, listTrail).giving(reflect.TypeFor[[]wire.TrailEvent]()).with(after).inBulk()
	stream := handles(ops.Trail{}, streamTrail).sending(eventStream).with(after)
	return []route{
		{"GET /sandboxes/{name}/events", "List a sandbox's audit trail", list},
		{"GET /sandboxes/{name}/events/stream", "Stream a sandbox's audit trail", stream},
		{"GET /events", "List the daemon's audit trail", list},
		{"GET /events/stream", "Stream the daemon's audit trail", stream},
	}
}

func listTrail(q *request, follow ops.Follower) error {
	events, _, err := follow()
	if err != nil {
		return err
	}
	return q.send(append([]wire.TrailEvent{}, events...))
}

func streamTrail(q *request) error {
	operation, err := bind(q, ops.Trail{})
	if err != nil {
		return err
	}
	operation.After = cmp.Or(strings.TrimSpace(q.r.Header.Get("Last-Event-ID")), operation.After)
	follow, err := ask(q, operation)
	if err != nil {
		return err
	}
	q.w.Header().Set("Content-Type", eventStream)
	q.w.Header().Set("Cache-Control", "no-store")
	q.w.WriteHeader(http.StatusOK)
	alive := time.NewTicker(keepAlive)
	defer alive.Stop()
	for {
		events, changed, err := follow()
		for _, event := range events {
			data, _ := json.Marshal(event) // strings always encode
			err = cmp.Or(err, q.sendFrame(fmt.Sprintf("id: %d\ndata: %s", event.ID, data)))
		}
		if err != nil {
			return err
		}
		_ = http.NewResponseController(q.w).Flush() // a client that has gone ends the context
		select {
		case <-changed:
		case <-alive.C:
			_ = q.sendFrame(": waiting")
		case <-q.context().Done():
			return q.context().Err()
		}
	}
}

// refused records a request that never reached its operation, if err is not nil, and returns err.
func (q *request) refused(err error) error {
	if err == nil {
		return nil
	}
	name := q.r.PathValue("id")
	if _, isTrail := q.route.operation.(ops.Trail); isTrail {
		name = q.r.PathValue("name")
	}
	q.Ops.Refused(q.caller.Caller, q.route.operation, name, err)
	return err
}
