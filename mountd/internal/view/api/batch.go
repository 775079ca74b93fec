package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func batchRoutes() []route {
	return []route{
		{"POST /sandboxes/{id}/forks/batch", "Make numbered forks: all of them, or none", asks(ops.ForkMany{}).creating()},
		{"POST /sandboxes/{id}/map", "Run a command in many forks", asksThen(ops.Map{}, sendTrials[wire.MapResult, wire.Mapped]).sending(jsonLines)},
		{"POST /sandboxes/{id}/bisect", "Find the first commit in whose fork a command fails",
			asksThen(ops.Bisect{}, sendTrials[wire.BisectResult, wire.Bisected]).sending(jsonLines)},
	}
}

// sendTrials answers with a status until the first result, and after that with lines.
func sendTrials[Result, Sum any](q *request, trials ops.Trials[Result, Sum]) error {
	send, stop := q.jsonLines()
	defer stop()
	sum, err := trials(func(result Result) { send(wire.Progress[Result, Sum]{Result: &result}) })
	switch {
	case err == nil:
		send(wire.Progress[Result, Sum]{Done: &sum})
	case q.w.status == 0:
		return err
	default:
		send(wire.Progress[Result, Sum]{Error: new(wire.ErrorOf(err))})
	}
	return nil
}

// jsonLines returns what sends each line of a long answer at once. Stop must follow.
func (q *request) jsonLines() (send func(line any), stop func() bool) {
	control, lines := http.NewResponseController(q.w), json.NewEncoder(q.w)
	lines.SetEscapeHTML(false)
	// A client that neither sends nor reads must not outlast its token.
	stop = context.AfterFunc(q.context(), func() {
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(hangUpPatience))
	})
	return func(line any) {
		q.w.Header().Set("Content-Type", jsonLines)
		if lines.Encode(line) == nil { // else the client has gone, which ends the work
			_ = control.Flush()
		}
	}, stop
}
