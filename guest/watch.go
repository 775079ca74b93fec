package guest

import (
	"context"
	"io/fs"
	"syscall"

	"harness/guest/internal/protocol"
)

// A ChangeKind is what happened to a file.
type ChangeKind byte

// The kinds of change.
const (
	Created     ChangeKind = protocol.Created // or moved here
	Written     ChangeKind = protocol.Written
	Removed     ChangeKind = protocol.Removed
	MovedAway   ChangeKind = protocol.MovedAway
	AttrChanged ChangeKind = protocol.AttrChanged
)

// A Change is one thing that happened in a watched folder.
type Change struct {
	Kind ChangeKind
	Name string // a path from that folder, which is itself "."
}

// A Watch hears of changes in a folder. The guest keeps them until they are
// asked for, so the host holds one answer at most.
type Watch struct {
	client   *Client
	stream   protocol.Socket
	turn     chan struct{} // held during Changes
	answered chan polled   // not nil while an answer has yet to be taken
}

type polled struct {
	changes []Change
	err     error
}

// Watch begins to watch a folder, whose path has no links in it. A recursive
// watch enters no other mount. The watch lasts until it or the client is closed.
func (c *Client) Watch(ctx context.Context, dir string, recursive bool) (*Watch, error) {
	if err := c.need(protocol.FeatureWatch); err != nil {
		return nil, err
	}
	stream, err := c.ask(ctx, protocol.OpenWatch, &protocol.Watch{Path: dir, Recursive: recursive})
	if err != nil {
		return nil, err
	}
	return &Watch{client: c, stream: stream, turn: make(chan struct{}, 1)}, nil
}

// Changes returns those that have happened since the last call, or the oldest of
// them if they are many. With wait it returns at least one. If ctx ends first,
// the next call gets the answer. The error is EOVERFLOW once changes were lost.
func (w *Watch) Changes(ctx context.Context, wait bool) ([]Change, error) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return nil, unanswered(ctx)
	}
	if w.answered == nil {
		answered := make(chan polled, 1)
		w.answered = answered
		go func() {
			changes, err := w.poll(wait)
			answered <- polled{changes, err}
		}()
	}
	select {
	case answer := <-w.answered:
		w.answered = nil
		return answer.changes, answer.err
	case <-ctx.Done():
		return nil, unanswered(ctx)
	}
}

func (w *Watch) poll(wait bool) ([]Change, error) {
	if _, err := w.stream.Write(protocol.Append(nil, protocol.PollWatch, &protocol.Poll{Wait: wait})); err != nil {
		return nil, w.client.explain(err)
	}
	messages := &protocol.Reader{From: w.stream}
	reply, err := readReply(messages)
	if err != nil {
		return nil, w.client.explain(err)
	}
	if err := reply.Err(); err != nil {
		return nil, err
	}
	changes, err := readChanges(messages)
	if err != nil {
		return nil, w.client.explain(err)
	}
	if len(changes) > 0 {
		w.client.invalidateFiles()
	}
	return changes, nil
}

func readChanges(messages *protocol.Reader) ([]Change, error) {
	var found protocol.Changes
	_, body, err := messages.Next(protocol.MaxReply)
	if err == nil {
		err = protocol.Decode(body, &found)
	}
	if err != nil {
		return nil, err
	}
	var changes []Change
	for i, name := range found.Names {
		// The name is left out if it is not UTF-8, or would lead out of the folder.
		if kind := ChangeKind(found.Kinds[i]); kind >= Created && kind <= AttrChanged && len(name) < syscall.PathMax && fs.ValidPath(name) {
			changes = append(changes, Change{kind, name})
		}
	}
	return changes, nil
}

// Lost is closed when the client is, as by a checkout or a stop.
func (w *Watch) Lost() <-chan struct{} { return w.client.Done() }

// Close ends the watch.
func (w *Watch) Close() { hangUp(w.stream) }
