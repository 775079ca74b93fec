package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

const eventStream = "text/event-stream"

// keepAlive is how often a quiet stream gets a comment, so that no proxy cuts it.
const keepAlive = 15 * time.Second

func serveEvents(q *request, journal ops.Journal) error {
	given := cmp.Or(strings.TrimSpace(q.r.Header.Get("Last-Event-ID")), "0")
	after, err := strconv.ParseInt(given, 10, 64)
	if err != nil || after < 0 {
		return fs.Errorf(syscall.EINVAL, "Last-Event-ID is %.40q; give the id of the last event that you got", given)
	}
	// Such an id is of a fork's source, or a power cut took it. To wait for it would lose events.
	if !journal.HasReached(after) {
		after = 0
	}
	return q.streamEvents(journal, after, nil)
}

// serveHistory sends the events that are stored, and waits for no more.
func serveHistory(q *request, journal ops.Journal) error {
	after, limit := int64(0), int64(math.MaxInt64)
	query := q.r.URL.Query()
	err := cmp.Or(ops.Blame("after_sequence", parseField(query.Get("after_sequence"), &after)), ops.Blame("limit", parseField(query.Get("limit"), &limit)))
	if err != nil {
		return err
	}
	q.w.Header().Set("Content-Type", eventStream)
	for limit > 0 {
		events, _, err := journal.EventsAfter(after)
		if err != nil || len(events) == 0 {
			return err
		}
		for _, event := range events[:min(limit, int64(len(events)))] {
			if err := q.sendEvent(event); err != nil {
				return err
			}
			after, limit = event.Message.Sequence, limit-1
		}
	}
	return nil
}

func promptWorkspace(q *request) error {
	var body workspacePrompt
	if err := q.readJSON(&body); err != nil {
		return err
	}
	if len(body.Attachments) > 0 {
		return fs.Errorf(syscall.ENOTSUP, "attachments: a prompt is text; send each to the route files, and name its path in the prompt")
	}
	streamed := body.Stream == nil || *body.Stream
	turn, err := ask(q, ops.Prompt{On: q.on(), Prompt: body.Prompt})
	// A harness that cannot be used is told of in the stream, like one that crashes.
	if err != nil && (turn.Turn == nil || !streamed || !errors.Is(err, syscall.ENOTSUP)) {
		return err
	}
	if streamed {
		return q.streamEvents(turn.Journal, turn.After, turn.Turn)
	}
	reply, err := turn.Wait(q.context())
	if err == nil {
		sendJSON(q.w, http.StatusOK, reply)
	}
	return err
}

// streamEvents sends those after a sequence: a turn's until it ends or, for nil,
// all until the sandbox is removed.
func (q *request) streamEvents(journal ops.Journal, after int64, turn *agent.Turn) error {
	q.w.Header().Set("Content-Type", eventStream)
	q.w.Header().Set("Cache-Control", "no-store")
	q.w.WriteHeader(http.StatusOK)
	var ending <-chan struct{}
	if turn != nil {
		ending = turn.Done()
	}
	for ended := false; ; {
		events, changed, err := journal.EventsAfter(after)
		if errors.Is(err, syscall.ENOENT) && turn == nil {
			return nil
		}
		if turn != nil && (err != nil || ended && len(events) == 0) {
			return q.endStream(turn)
		}
		if err != nil {
			return err
		}
		for _, event := range events {
			if after = event.Message.Sequence; turn != nil && event.Message.RunID != turn.ID {
				continue
			}
			if err := q.sendEvent(event); err != nil || turn != nil && event.Type == wire.TurnEnded {
				return cmp.Or(err, q.sendFrame("data: [DONE]"))
			}
		}
		if len(events) > 0 {
			continue
		}
		_ = http.NewResponseController(q.w).Flush() // a client that has gone ends the context
		select {
		case <-changed:
		case <-ending:
			ended = true
		case <-time.After(keepAlive):
			_ = q.sendFrame(": waiting")
		case <-q.context().Done():
			return q.context().Err()
		}
	}
}

// endStream ends the stream of a turn whose last events the journal could not give.
func (q *request) endStream(turn *agent.Turn) error {
	reply, err := turn.Wait(q.context())
	if err != nil {
		return err
	}
	message := wire.EventMessage{SessionID: reply.ConversationID, RunID: turn.ID,
		ErrorMessage: cmp.Or(reply.ErrorMessage, "the turn's events could not be stored")}
	for _, kind := range []string{wire.ErrorEvent, wire.TurnEnded} {
		err = errors.Join(err, q.sendEvent(wire.Event{Type: kind, Timestamp: time.Now().UTC(), Message: message}))
	}
	return errors.Join(err, q.sendFrame("data: [DONE]"))
}

func (q *request) sendEvent(event wire.Event) error {
	var shown any = event
	if isHarnessBox(q.sandbox.Info().Settings.Labels) {
		shown = describeToHarnessBox(event)
	}
	data, err := json.Marshal(shown)
	if err != nil {
		return err
	}
	id := ""
	if event.Message.Sequence > 0 {
		id = fmt.Sprintln("id:", event.Message.Sequence)
	}
	return q.sendFrame("event: message\n" + id + "data: " + string(data))
}

func (q *request) sendFrame(lines string) error {
	_, err := io.WriteString(q.w, lines+"\n\n")
	return err
}
