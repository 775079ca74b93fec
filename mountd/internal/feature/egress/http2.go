package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"
)

// relayHTTP2 carries the streams of one connection of the guest on one of a
// secret's host, and on a new one whenever the host retires that.
func (n *Network) relayHTTP2(ctx context.Context, r route, guest, host *tls.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unused := make(chan net.Conn, 1)
	unused <- host
	// A host does not wait long for a first request.
	defer time.AfterFunc(5*time.Second, func() {
		select {
		case conn := <-unused:
			_ = conn.Close()
		default:
		}
	}).Stop()

	transport := newTransport()
	defer transport.CloseIdleConnections()
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP2(true)
	transport.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true, MaxReadFrameSize: frameSize, MaxReceiveBufferPerStream: downloadWindow}
	forget := func() bool { return true }
	var dialling sync.Mutex
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
		}
		dialling.Lock()
		defer dialling.Unlock()
		conn, err := n.gateway.dialHost(ctx, r, alpnHTTP2)
		if err == nil {
			forget() // a retired connection ends with its last stream
			forget = context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	serveConn(ctx, guest, func(w http.ResponseWriter, request *http.Request) { n.relayStream(r, transport, w, request) })
}

func (n *Network) relayStream(r route, transport *http.Transport, w http.ResponseWriter, request *http.Request) {
	ctx := request.Context()
	if refusal := n.misdirected(r.target, request); refusal != "" {
		http.Error(w, refusal, http.StatusMisdirectedRequest)
		return
	}
	if !n.interceptor.streams.take() {
		http.Error(w, n.explain(ctx, r.target, denial("too many requests to secrets' hosts are open")), http.StatusServiceUnavailable)
		return
	}
	defer n.interceptor.streams.give()
	request.Header.Del("Host")
	x, err := n.prepare(r, request)
	var original *http.Response
	if err == nil {
		original, err = x.ask(transport, w)
	}
	if err != nil {
		http.Error(w, n.explain(ctx, r.target, err), http.StatusBadGateway)
		return
	}
	defer original.Body.Close()

	response := *original
	response.Header = x.scrubber.header(original.Header)
	if announced := x.scrubber.header(original.Trailer); len(announced) > 0 {
		response.Header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(announced)), ", "))
	}
	out := &reply{response: &response, sendHead: func() (io.Writer, error) { return sendStreamHead(w, &response) }}
	if err = x.relay(ctx, out); err == nil {
		_, err = io.Copy(io.Discard, original.Body) // the trailer follows
	}
	switch {
	case err == nil:
		for name, values := range x.scrubber.header(original.Trailer) {
			w.Header()[http.TrailerPrefix+name] = values
		}
	case !out.begun():
		http.Error(w, n.explain(ctx, r.target, err), http.StatusBadGateway)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc") && !strings.Contains(response.Header.Get("Content-Type"), "-web"):
		const unavailable = 14 // what a client makes of a lost connection
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", fmt.Sprint(unavailable))
		w.Header().Set(http.TrailerPrefix+"Grpc-Message", statusEscape(n.explain(ctx, r.target, err)))
	default:
		n.explain(ctx, r.target, err)
		panic(http.ErrAbortHandler) // resets the stream
	}
}

// ask sends the request, and passes on the 1xx responses that come before the one it returns.
func (x *exchange) ask(transport *http.Transport, w http.ResponseWriter) (*http.Response, error) {
	var mu sync.Mutex
	over := false // a request that is given up may still get one
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	request := x.outbound(httptrace.WithClientTrace(x.request.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if !over {
				maps.Copy(w.Header(), x.scrubber.header(http.Header(header)))
				w.WriteHeader(status)
				clear(w.Header())
			}
			return nil
		},
	}))
	if in := x.request; in.ContentLength != 0 || len(in.Trailer) > 0 {
		request.Body, request.ContentLength, request.Trailer = in.Body, in.ContentLength, in.Trailer
	}
	return transport.RoundTrip(request)
}

func sendStreamHead(w http.ResponseWriter, response *http.Response) (io.Writer, error) {
	// With these the server adds none of its own.
	maps.Copy(w.Header(), http.Header{"Date": nil, "Content-Type": nil, "Content-Length": nil})
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	flush := http.NewResponseController(w).Flush
	body := writerFunc(func(p []byte) (int, error) {
		size, err := w.Write(p)
		if err == nil {
			err = flush()
		}
		return size, err
	})
	// gRPC finds a status in the head only if that also ends the stream.
	if response.ContentLength == 0 {
		return body, nil
	}
	return body, flush()
}
