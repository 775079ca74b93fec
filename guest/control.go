package guest

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"harness/guest/internal/link"
	"harness/guest/internal/protocol"
)

// maxBacklog bounds the requests that wait for a guest that reads none.
const maxBacklog = 4 << 20

const gatherTime = 100 * time.Millisecond

// A control is the stream of small requests. They reach the guest in order, and
// sending one never waits.
type control struct {
	link   *link.Host
	stream protocol.Socket
	queued chan struct{}

	mu       sync.Mutex
	backlog  []byte
	finished []protocol.Socket // to be closed with the next batch
	lastCall uint64
	waiting  map[uint64]chan *protocol.Reply
}

func newControl(host *link.Host, stream protocol.Socket) *control {
	c := &control{link: host, stream: stream, queued: make(chan struct{}, 1), waiting: map[uint64]chan *protocol.Reply{}}
	go c.send()
	go func() {
		err := c.receive()
		if !errors.Is(err, syscall.EPROTO) {
			err = protocol.Violation("the end of the control stream")
		}
		host.Fail(err)
	}()
	return c
}

func (c *control) post(kind protocol.Kind, request *protocol.Request) {
	c.add(kind, request)
	c.flush()
}

// postSoon lets a request wait a little for others, as each batch interrupts the guest.
func (c *control) postSoon(kind protocol.Kind, request *protocol.Request) {
	if c.add(kind, request) {
		time.AfterFunc(gatherTime, c.flush)
	}
}

// hangUpSoon is for a stream that the guest has no more use for. Closing it now
// would interrupt the guest as it starts the next job.
func (c *control) hangUpSoon(stream protocol.Socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished = append(c.finished, stream); len(c.finished) == 1 {
		time.AfterFunc(gatherTime, c.flush)
	}
}

func (c *control) add(kind protocol.Kind, request *protocol.Request) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.backlog) > maxBacklog {
		c.link.Fail(protocol.Violation("no request for a long time"))
		return false
	}
	first = len(c.backlog) == 0
	c.backlog = protocol.Append(c.backlog, kind, request)
	return first
}

func (c *control) flush() {
	select {
	case c.queued <- struct{}{}:
	default:
	}
}

func (c *control) call(ctx context.Context, kind protocol.Kind, request protocol.Request) (*protocol.Reply, error) {
	if ctx.Err() != nil {
		return nil, unanswered(ctx)
	}
	answered := make(chan *protocol.Reply, 1)
	c.mu.Lock()
	c.lastCall++
	request.Call = c.lastCall
	c.waiting[request.Call] = answered
	c.mu.Unlock()
	defer c.claim(request.Call)

	c.post(kind, &request)
	select {
	case reply := <-answered:
		return reply, reply.Err()
	case <-c.link.Done():
		return nil, c.link.Err()
	case <-ctx.Done():
		return nil, unanswered(ctx)
	}
}

// claim ends the wait for a call's reply, and returns where that would have gone.
func (c *control) claim(call uint64) chan *protocol.Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered := c.waiting[call]
	delete(c.waiting, call)
	return answered
}

func (c *control) send() {
	for {
		select {
		case <-c.queued:
		case <-c.link.Done():
			return
		}
		c.mu.Lock()
		batch, finished := c.backlog, c.finished
		c.backlog, c.finished = nil, nil
		c.mu.Unlock()
		for _, stream := range finished {
			hangUp(stream)
		}
		if _, err := c.stream.Write(batch); err != nil {
			return
		}
	}
}

func (c *control) receive() error {
	messages := protocol.Reader{From: c.stream}
	for {
		reply, err := readReply(&messages)
		if err != nil {
			return err
		}
		if reply.Call == 0 {
			c.post(protocol.Present, &protocol.Request{})
		} else if answered := c.claim(reply.Call); answered != nil {
			answered <- reply
		}
	}
}

func readReply(messages *protocol.Reader) (*protocol.Reply, error) {
	kind, body, err := messages.Next(protocol.MaxReply)
	if err != nil {
		return nil, err
	}
	if kind != protocol.Answer {
		return nil, protocol.Violation("something else in place of a reply")
	}
	reply := new(protocol.Reply)
	return reply, protocol.Decode(body, reply)
}
