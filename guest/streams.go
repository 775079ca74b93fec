package guest

import (
	"context"
	"io"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// acceptStreams takes one stream at a time, so a guest that opens many and
// finishes none fills only the multiplexer's backlog.
func (c *Client) acceptStreams() {
	callSlots := make(chan struct{}, maxCalls)
	for {
		stream, err := c.mux.Accept()
		if err != nil {
			_ = c.packets.fail(c.explain(err))
			return
		}
		kind, body, err := (&protocol.Reader{From: stream}).Next(protocol.MaxBody)
		accepted := false
		switch {
		case err != nil:
		case kind == protocol.OpenCall:
			accepted = c.acceptCall(stream, callSlots)
		case kind == protocol.OpenPackets:
			if accepted = c.packets.accept(stream); accepted {
				c.widen(stream)
			}
		case kind == protocol.OpenShare:
			accepted = c.acceptShare(stream, body)
		}
		if !accepted {
			dismiss(stream)
		}
	}
}

// widen goes first and init follows, so that an older host never meets a wide stream.
func (c *Client) widen(stream *mux.Stream) {
	if slices.Contains(c.peer.Features, protocol.FeatureWide) {
		stream.Widen()
	}
}

// dismiss closes a stream, and returns once it holds no memory any more.
func dismiss(stream *mux.Stream) {
	_ = stream.Close()
	_ = stream.SetDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, stream)
}

// ask opens a stream, and returns it if the guest's first message says yes.
func (c *Client) ask(ctx context.Context, kind protocol.Kind, body protocol.Body) (protocol.Socket, error) {
	stream, err := c.openWithin(ctx, protocol.Append(nil, kind, body), hangUp)
	if err != nil {
		return stream, err
	}
	stop := context.AfterFunc(ctx, func() { hangUp(stream) })
	reply, err := readReply(&protocol.Reader{From: stream})
	switch {
	case !stop():
		return stream, unanswered(ctx)
	case err != nil:
		err = c.explain(err)
	default:
		err = reply.Err()
	}
	if err != nil {
		hangUp(stream)
	}
	return stream, err
}

func (c *Client) need(feature string) error {
	if !slices.Contains(c.peer.Features, feature) {
		return fs.Errorf(syscall.ENOSYS, "this guest's init is too old for %s; stop and start the sandbox to get a new one", feature)
	}
	return nil
}
