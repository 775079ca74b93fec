package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// An http1Relay joins one connection of the guest to one of a secret's host.
// One goroutine passes requests on and another responses, so bodies flow both
// ways at once, and either side sees the other hang up.
type http1Relay struct {
	network             *Network
	route               route
	guest, host         *tls.Conn
	fromGuest, fromHost *bufio.Reader

	asked chan *exchange
	// answered says that a response is complete, and whether a WebSocket follows.
	answered chan bool
}

func (n *Network) relayHTTP1(ctx context.Context, r route, guest, host *tls.Conn) error {
	c := &http1Relay{
		network: n, route: r, guest: guest, host: host, fromGuest: bufio.NewReader(guest), fromHost: bufio.NewReader(host),
		asked: make(chan *exchange, 1), answered: make(chan bool, 1),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if !c.passRequests(ctx) {
			cancel()
			_ = host.Close()
		}
	}()
	err := c.passResponses(ctx)
	cancel()
	_ = host.Close()
	_ = guest.SetReadDeadline(time.Now())
	<-done
	if err == nil {
		_ = guest.CloseWrite()
	}
	return err
}

// passRequests reports whether the host's answer is still wanted.
func (c *http1Relay) passRequests(ctx context.Context) (wanted bool) {
	for first := true; ; first = false {
		if _, err := c.fromGuest.Peek(1); err != nil {
			_ = c.host.CloseWrite()
			return errors.Is(err, io.EOF)
		}
		if !first {
			select {
			case <-ctx.Done():
				return false
			case upgraded := <-c.answered:
				if upgraded {
					_, _ = io.Copy(c.host, c.fromGuest)
					_ = c.host.CloseWrite()
					return true
				}
			}
		}
		x, head := c.readRequest(ctx)
		if x == nil {
			return false
		}
		c.asked <- x
		// A host may answer and hang up before it has read everything.
		deaf := false
		err := c.sendRequest(writerFunc(func(p []byte) (int, error) {
			size, err := c.host.Write(p)
			deaf = err != nil
			return size, err
		}), x.request, head)
		if err != nil {
			return deaf
		}
	}
}

// readRequest returns nil for one that it has refused.
func (c *http1Relay) readRequest(ctx context.Context) (*exchange, fields) {
	t := c.route.target
	request, head, err := readRequestHead(c.fromGuest)
	if err != nil {
		if ctx.Err() == nil {
			c.refuse(http.StatusBadRequest, c.network.explain(ctx, t, fmt.Errorf("it is not HTTP: %w", err)))
		}
		return nil, head
	}
	if request.Host == "" && !request.ProtoAtLeast(1, 1) {
		request.Host = t.String()
	}
	if refusal := c.network.misdirected(t, request); refusal != "" {
		c.refuse(http.StatusMisdirectedRequest, refusal)
		return nil, head
	}
	// The host hears only the name that was checked.
	head.header.Set("Host", request.Host)
	if request.URL.Host != "" {
		request.RequestURI = request.URL.RequestURI()
	}
	x, err := c.network.prepare(c.route, request)
	if err != nil {
		c.refuse(http.StatusBadGateway, c.network.explain(ctx, t, err))
	}
	return x, head
}

func readRequestHead(from *bufio.Reader) (request *http.Request, head fields, err error) {
	block, err := readBlock(from, maxHeaderBytes)
	if err == nil && len(block) <= len("\r\n") { // some clients end a body with that
		block, err = readBlock(from, maxHeaderBytes)
	}
	if err != nil {
		return nil, head, err
	}
	if request, err = http.ReadRequest(readerOf(block)); err != nil {
		return nil, head, err
	}
	if head, err = parseHead(block); err != nil {
		return nil, head, err
	}
	if request.ProtoMajor != 1 {
		return nil, head, errors.New(request.Proto + " was not agreed on")
	}
	request.Header = head.header
	setFraming(head.header, len(request.TransferEncoding) > 0, request.ContentLength)
	return request, head, head.check()
}

func (c *http1Relay) sendRequest(to io.Writer, request *http.Request, head fields) error {
	if _, err := to.Write(head.append(fmt.Appendf(nil, "%s %s %s\r\n", request.Method, request.RequestURI, request.Proto))); err != nil {
		return err
	}
	chunked := len(request.TransferEncoding) > 0
	if !chunked && request.ContentLength <= 0 {
		return nil
	}
	body := newBodyReader(c.fromGuest, chunked, request.ContentLength)
	if !chunked {
		_, err := io.Copy(to, body)
		return err
	}
	chunks := &chunkWriter{to: to}
	if _, err := io.Copy(chunks, body); err != nil {
		return err
	}
	if err := body.trailer.check(); err != nil {
		return err
	}
	maps.DeleteFunc(body.trailer.header, func(name string, _ []string) bool { return !httpguts.ValidTrailerHeader(name) })
	return chunks.end(body.trailer)
}

// refuse is the last that the guest hears on this connection.
func (c *http1Relay) refuse(status int, text string) {
	_, _ = fmt.Fprintf(c.guest, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, http.StatusText(status), len(text)+1, text)
}

// passResponses returns an error only if the guest could take a part for the whole.
func (c *http1Relay) passResponses(ctx context.Context) error {
	for {
		if _, err := c.fromHost.Peek(1); err != nil {
			return nil //nolint:nilerr // the guest sees the host hang up
		}
		select {
		case x := <-c.asked:
			if more, err := c.passResponse(ctx, x); !more {
				return err
			}
			c.answered <- false
		default:
			return nil // such as a 408, before it hangs up
		}
	}
}

// passResponse reports whether the connection can carry another.
func (c *http1Relay) passResponse(ctx context.Context, x *exchange) (more bool, err error) {
	response, names, err := c.readFinalHead(x) //nolint:bodyclose // it is read from the head alone
	if err != nil {
		c.refuse(http.StatusBadGateway, c.network.explain(ctx, c.route.target, err))
		return false, nil
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		if err := c.sendHead(x, response, names); err != nil {
			return false, err
		}
		c.answered <- true
		if err := x.scrubber.copyFrames(c.guest, c.fromHost); errors.As(err, new(denial)) {
			c.network.explain(ctx, c.route.target, err)
		}
		return false, nil
	}
	if x.hasNoBody(response) {
		return c.sendHead(x, response, names) == nil, nil
	}

	chunked := len(response.TransferEncoding) > 0
	body := newBodyReader(c.fromHost, chunked, response.ContentLength)
	response.Body = io.NopCloser(body)
	untilClose, chunks := !chunked && response.ContentLength < 0, &chunkWriter{to: c.guest}
	out := &reply{response: response, sendHead: func() (io.Writer, error) {
		unknown := response.ContentLength < 0
		chunked = unknown && !untilClose && response.ProtoAtLeast(1, 1) && x.request.ProtoAtLeast(1, 1)
		if unknown && !chunked && !untilClose {
			untilClose = true
			response.Header.Set("Connection", "close")
		}
		setFraming(response.Header, chunked, response.ContentLength)
		if chunked {
			return chunks, c.sendHead(x, response, names)
		}
		return c.guest, c.sendHead(x, response, names)
	}}
	if err = x.relay(ctx, out); err == nil && !untilClose {
		_, err = io.Copy(io.Discard, body) // what was cut off a range
	}
	switch {
	case err != nil && !out.begun():
		c.refuse(http.StatusBadGateway, c.network.explain(ctx, c.route.target, err))
		return false, nil
	case err != nil:
		c.network.explain(ctx, c.route.target, err)
		if untilClose {
			return false, err
		}
		return false, nil
	case chunked:
		return chunks.end(fields{body.trailer.names, x.scrubber.header(body.trailer.header)}) == nil, nil
	}
	return !untilClose, nil
}

// readFinalHead passes on the 1xx responses before it. The header is scrubbed.
func (c *http1Relay) readFinalHead(x *exchange) (response *http.Response, names []string, err error) {
	for {
		block, err := readBlock(c.fromHost, maxAnswerHeaderBytes)
		if err != nil {
			return nil, nil, err
		}
		response, err := http.ReadResponse(readerOf(block), x.request)
		if err != nil {
			return nil, nil, err
		}
		head, err := parseHead(block)
		if err != nil {
			return nil, nil, err
		}
		response.Header = x.scrubber.header(head.header)
		switch upgrades := response.StatusCode == http.StatusSwitchingProtocols; {
		case upgrades && (x.request.Header.Get("Upgrade") == "" || !strings.EqualFold(head.header.Get("Upgrade"), "websocket")):
			return nil, nil, denial("the host switched to a protocol that cannot be checked for secrets")
		case upgrades || response.StatusCode >= http.StatusOK:
			return response, head.names, nil
		}
		if err := c.sendHead(x, response, head.names); err != nil {
			return nil, nil, err
		}
	}
}

func (c *http1Relay) sendHead(x *exchange, response *http.Response, names []string) error {
	status := response.Status
	if !strings.Contains(status, " ") {
		status += " " // before the empty reason
	}
	_, err := c.guest.Write(fields{names, response.Header}.append(fmt.Appendf(nil, "%s %s\r\n", response.Proto, x.scrubber.text(status))))
	return err
}
