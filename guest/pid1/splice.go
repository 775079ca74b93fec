package pid1

import (
	"errors"
	"io"
	"net"
	"time"

	"harness/guest/internal/protocol"
)

// partingTime is how long a program may go on sending after the host has gone.
// Closing on unread input would reset the connection, and lose the last answer.
const partingTime = 2 * time.Second

// A socket is init's end of a TCP connection with a program.
type socket interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// splice joins a socket to a pipe until both directions have ended, and closes
// both. It calls cut if the pipe breaks.
func splice(local socket, pipe *protocol.Pipe, cut func()) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		switch readErr, writeErr := pump(pipe, local); {
		case writeErr != nil:
			_, _ = pump(io.Discard, local)
		case readErr != nil:
			_ = pipe.Close()
		default:
			_ = pipe.CloseWrite() // the other direction notices a broken pipe
		}
	}()
	part := func() { _ = local.SetReadDeadline(time.Now().Add(partingTime)) }
	switch readErr, writeErr := pump(local, pipe); {
	case readErr != nil:
		cut()
		part()
	case writeErr == nil:
		_ = local.CloseWrite()
		go func() {
			pipe.AwaitFinish()
			part()
		}()
	}
	<-sent
	_, _ = pipe.Close(), local.Close()
}

// pump is io.Copy that tells which side failed.
func pump(to io.Writer, from io.Reader) (readErr, writeErr error) {
	buf := make([]byte, 32000)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return err, nil
		}
	}
}

func reset(local socket) { _, _ = local.SetLinger(0), local.Close() }
