package pid1

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"harness/guest/internal/protocol"
)

const (
	apiAddress = "127.0.0.1:909"
	// maxRelayed is more than the host takes, so that it refuses the excess, and
	// less than its backlog of streams, which has to have room for other kinds.
	maxRelayed = 48
)

// relayCalls passes programs' connections on to the host's API.
func (s *server) relayCalls() error {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp4", apiAddress)
	if err != nil {
		return failed("listen for calls to the API", err)
	}
	go func() {
		slots := make(chan struct{}, maxRelayed)
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(shortagePause)
				continue
			}
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				(&call{socket: conn.(*net.TCPConn)}).relay(s.host.Load())
			}()
		}
	}()
	return nil
}

// A call is a program's connection to the API. It follows HTTP only far enough
// to know whether an answer is due: it is, if the program spoke last.
type call struct {
	socket
	answered, upgraded atomic.Bool
}

func (c *call) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	if n > 0 {
		c.answered.Store(false)
	}
	return n, err
}

func (c *call) Write(p []byte) (int, error) {
	if !c.answered.Swap(true) && bytes.HasPrefix(p, []byte("HTTP/1.1 101 ")) {
		c.upgraded.Store(true)
	}
	return c.socket.Write(p)
}

func (c *call) relay(h *host) {
	stream, err := h.open(protocol.OpenCall, nil)
	if err != nil {
		reset(c)
		return
	}
	splice(c, &protocol.Pipe{Stream: stream}, func() {
		switch {
		case c.answered.Load() || c.upgraded.Load():
			reset(c)
		case h.link.Err() == nil:
			c.refuse("EAGAIN", "the daemon did not take this call, as this sandbox has too many open or is served no API; close some, and try again")
		case h.cause.Load() == uint64(stream.ID()):
			c.answer("200 OK", fmt.Sprintf(`{"restored":true,"sandbox":%s}`, quote(h.nextName())))
		default:
			c.refuse("ECONNRESET", "this sandbox was restored from a commit that was made during this call; see whether the call took effect, and make it again if need be")
		}
	})
}

func (c *call) refuse(code, sentence string) {
	c.answer("503 Service Unavailable", fmt.Sprintf(`{"error":%s,"code":%s}`, quote(sentence), quote(code)))
}

func (c *call) answer(status, body string) {
	const layout = "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n"
	_, _ = fmt.Fprintf(c.socket, layout, status, len(body)+1, body) // the program may have given up
	_ = c.CloseWrite()
}

// quote makes a JSON string.
func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(protocol.Printable(text)) + `"`
}
