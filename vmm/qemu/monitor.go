package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"syscall"
)

// maxMessage bounds what a VMM in its guest's hands can make us hold.
const maxMessage = 64 << 10

// A monitor speaks QMP. Commands are given one at a time.
type monitor struct {
	conn    net.Conn
	lastID  int
	replies chan message
	// resumed and stalled hold a token once the machine has started to run, or
	// has stopped for want of disk space.
	resumed, stalled chan struct{}
	closed           chan struct{}
}

type request struct {
	Execute   string `json:"execute"`
	Arguments any    `json:"arguments,omitempty"`
	ID        int    `json:"id"`
}

type saveArgs struct {
	Filename string `json:"filename"`
	// A live save gives up the disk, for another VMM to take over.
	Live bool `json:"live"`
}

// A message is a reply or an event, with the few fields that matter here.
type message struct {
	ID     int
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Action string }
}

func newMonitor(conn net.Conn) *monitor {
	m := &monitor{
		conn:    conn,
		replies: make(chan message, 1),
		resumed: make(chan struct{}, 1),
		stalled: make(chan struct{}, 1),
		closed:  make(chan struct{}),
	}
	go m.listen()
	return m
}

func (m *monitor) listen() {
	defer close(m.closed)
	defer close(m.replies)
	lines := bufio.NewScanner(m.conn)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		var msg message
		if json.Unmarshal(lines.Bytes(), &msg) != nil {
			return
		}
		switch {
		case msg.Event == "RESUME":
			raise(m.resumed)
		case msg.Event == "BLOCK_IO_ERROR" && msg.Data.Action == "stop":
			raise(m.stalled)
		case msg.ID != 0:
			// Only the latest command has anyone waiting for it.
			select {
			case <-m.replies:
			default:
			}
			m.replies <- msg
		}
	}
}

func raise(flag chan struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

// send gives a command without waiting for its reply.
func (m *monitor) send(r request) error {
	m.lastID++
	r.ID = m.lastID
	if err := json.NewEncoder(m.conn).Encode(r); err != nil {
		return errMonitorClosed{}
	}
	return nil
}

func (m *monitor) call(ctx context.Context, r request) (message, error) {
	if err := m.send(r); err != nil {
		return message{}, err
	}
	for {
		select {
		case reply, open := <-m.replies:
			if !open {
				return message{}, errMonitorClosed{}
			}
			if reply.ID != m.lastID {
				continue
			}
			if reply.Error != nil {
				return reply, fmt.Errorf("QEMU refused %s: %q: %w", r.Execute, reply.Error.Desc, syscall.EIO)
			}
			return reply, nil
		case <-ctx.Done():
			return message{}, fmt.Errorf("QEMU has not answered %s: %w", r.Execute, ctx.Err())
		}
	}
}

// greet is the first exchange with a new VMM. The answer comes once the machine
// is made and, unless it waits for device state, running. Events follow it.
func (m *monitor) greet(ctx context.Context) error {
	if err := m.send(request{Execute: "qmp_capabilities"}); err != nil {
		return err
	}
	_, err := m.call(ctx, request{Execute: "query-status"})
	return err
}

func (m *monitor) awaitResumed(ctx context.Context) error {
	select {
	case <-m.resumed:
		return nil
	case <-m.closed:
		return errMonitorClosed{}
	case <-ctx.Done():
		return fmt.Errorf("QEMU has not started the machine: %w", ctx.Err())
	}
}

type errMonitorClosed struct{}

func (errMonitorClosed) Error() string { return "QEMU has ended" }
func (errMonitorClosed) Unwrap() error { return syscall.EIO }
