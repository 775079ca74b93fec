package egress

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
)

// What one guest's requests to secrets' hosts may take.
const (
	maxStreams       = 512 // of HTTP/2
	maxConnStreams   = 128 // of those, on one connection
	frameSize        = 16 << 10
	uploadWindow     = 128 << 10 // of a stream
	connUploadWindow = 2 << 20
	downloadWindow   = 1 << 20 // of a stream

	maxAnswerHeaderBytes = 4 * maxHeaderBytes
	maxSwaps             = 64  // in a request, which must not grow without bound
	maxSpans             = 256 // in a Range
	maxEmptyFrames       = 256 // behind bytes that are held back

	decoderMemory    = 512 << 20 // for all compressed bodies; further ones wait
	maxWindow        = 16 << 20
	lookahead        = 1 << 20 // of a compressed body, kept so that it can be rewritten
	maxPackedMessage = 64 << 20
	maxRepeaters     = 256
)

// An interceptor is what one network's exchanges share.
type interceptor struct {
	streams slots
	memory  *allowance

	seed maphash.Seed
	mu   sync.Mutex
	// repeaters are the URLs, hashed, whose compressed bodies had to be cut off.
	repeaters []uint64
}

func newInterceptor() *interceptor {
	return &interceptor{streams: make(slots, maxStreams), memory: newAllowance(decoderMemory), seed: maphash.MakeSeed()}
}

func (i *interceptor) repeats(address string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Contains(i.repeaters, maphash.String(i.seed, address))
}

func (i *interceptor) noteRepeater(address string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.repeaters = append(i.repeaters[max(0, len(i.repeaters)+1-maxRepeaters):], maphash.String(i.seed, address))
}

// An allowance is bytes of memory.
type allowance struct{ free *semaphore.Weighted }

func newAllowance(size int64) *allowance { return &allowance{semaphore.NewWeighted(size)} }

func (a *allowance) take(ctx context.Context, size int64) (giveBack func(), err error) {
	return func() { a.free.Release(size) }, a.free.Acquire(ctx, size)
}

// An exchange is one request to a secret's host and its response, in either version of HTTP.
type exchange struct {
	network  *Network
	route    route
	request  *http.Request
	scrubber *scrubber
	wanted   []span // the ranges that the guest asked for, if they were widened
	repeats  bool   // its body is to be rewritten from the start
}

// prepare changes the header of a request, whose host has been checked, into the one to send.
func (n *Network) prepare(r route, request *http.Request) (*exchange, error) {
	// Any other form could name another host than the header that was checked.
	if !strings.HasPrefix(request.RequestURI, "/") && request.RequestURI != "*" {
		return nil, errors.New("its URL has no path")
	}
	secrets, header := n.secretsFor(r.target), request.Header
	x := &exchange{network: n, route: r, request: request, scrubber: newScrubber(secrets)}
	x.repeats = n.interceptor.repeats(x.address())

	// Only what can be read can be scrubbed.
	offerKnownCodings(header)
	keepListed(header, "Te", "", func(item string) bool { return strings.EqualFold(item, "trailers") })
	header.Del("Sec-WebSocket-Extensions")
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		header.Del("Upgrade")
		header.Del("Http2-Settings")
	}
	// A proxy at the host drops the fields that this one lists, which could be Host.
	keepListed(header, "Connection", "", func(item string) bool {
		item = strings.ToLower(item)
		return item == "close" || item == "keep-alive" || item == "te" || item == "upgrade" && header.Get("Upgrade") != ""
	})
	switch {
	case request.Method == http.MethodHead || x.writes():
	case x.repeats:
		header.Del("Range")
	default:
		x.wanted = widenRanges(header, int64(x.scrubber.reach))
	}

	if used := swap(header, secrets); len(used) > 0 {
		// Some proxies choose a host by these.
		header.Del("Forwarded")
		header.Del("X-Forwarded-Host")
		n.log.add(Entry{Verdict: "allowed", Protocol: "secret", Target: r.target.String(), Detail: strings.Join(used, " ")})
	}
	return x, nil
}

// writes reports whether a Range would say where to put the request's body.
func (x *exchange) writes() bool {
	return x.request.Method == http.MethodPut || x.request.Method == http.MethodPatch
}

func (x *exchange) address() string { return x.route.target.String() + x.request.URL.Path }

// outbound returns the request for an http.Transport, without its body.
func (x *exchange) outbound(ctx context.Context) *http.Request {
	in := x.request
	to := &url.URL{Scheme: "https", Host: x.route.target.String(), Opaque: in.RequestURI}
	if strings.HasPrefix(in.RequestURI, "//") { // as Opaque, that would be a host
		to.Opaque, to.Path, to.RawPath, to.RawQuery = "", in.URL.Path, in.URL.RawPath, in.URL.RawQuery
	}
	header := in.Header.Clone()
	if _, has := header["User-Agent"]; !has {
		header["User-Agent"] = nil
	}
	return (&http.Request{Method: in.Method, URL: to, Host: in.Host, Header: header}).WithContext(ctx)
}

// A reply is a response on its way to the guest. Its head may change until it has begun.
type reply struct {
	response *http.Response // whose header is scrubbed
	sendHead func() (body io.Writer, err error)
	body     io.Writer
}

func (r *reply) begun() bool { return r.body != nil }

func (r *reply) begin() (err error) {
	if !r.begun() {
		r.body, err = r.sendHead()
	}
	return err
}

func (r *reply) Write(p []byte) (int, error) {
	if err := r.begin(); err != nil {
		return 0, err
	}
	return r.body.Write(p)
}

// resize says that the body is not the host's. A size of -1 is unknown.
func (r *reply) resize(size int64) {
	r.response.ContentLength = size
	for _, field := range []string{"Content-Length", "Content-Md5", "Content-Digest"} {
		r.response.Header.Del(field)
	}
	if size >= 0 {
		r.response.Header.Set("Content-Length", strconv.FormatInt(size, 10))
	}
}

func (x *exchange) hasNoBody(response *http.Response) bool {
	status := response.StatusCode
	return x.request.Method == http.MethodHead || status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified
}

// relay sends a response's head and its body, scrubbed.
func (x *exchange) relay(ctx context.Context, out *reply) error {
	if !x.hasNoBody(out.response) && out.response.ContentLength != 0 {
		if err := x.relayBody(ctx, out); errors.Is(err, errTooFar) {
			x.network.interceptor.noteRepeater(x.address())
			return err
		} else if err != nil {
			return err
		}
	}
	return out.begin()
}

func (x *exchange) relayBody(ctx context.Context, out *reply) error {
	response, memory := out.response, x.network.interceptor.memory
	coding, err := contentCoding(response.Header)
	if err != nil {
		return err
	}
	if coding != nil {
		giveBack, err := memory.take(ctx, coding.memory+2*lookahead)
		if err != nil {
			return err
		}
		defer giveBack()
	}
	partial := response.StatusCode == http.StatusPartialContent
	messageCoding := cmp.Or(response.Header.Get("Grpc-Encoding"), response.Header.Get("Connect-Content-Encoding"))
	switch {
	case partial && x.wanted != nil:
		return x.relayRanges(ctx, out, coding)
	case partial && x.request.Header.Get("Range") != "" && strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Range")), "bytes"):
		return errBadRange // it has no margins
	case coding != nil && codingNamed(messageCoding) != nil:
		return uncheckable(messageCoding + ", " + response.Header.Get("Content-Encoding"))
	case coding != nil:
		return x.relayCompressed(ctx, out, coding)
	}
	messages := hasMessages(response.Header)
	if messages && codingNamed(messageCoding) != nil {
		out.resize(-1) // a message may have to be unpacked
	}
	if err := out.begin(); err != nil {
		return err
	}
	if messages {
		return x.scrubber.copyMessages(ctx, out, response.Body, messageCoding, memory)
	}
	return x.scrubber.copy(out, response.Body)
}

func (x *exchange) relayCompressed(ctx context.Context, out *reply, c *coding) error {
	live := out.response.ContentLength < 0
	if live {
		if err := out.begin(); err != nil {
			return err
		}
	}
	in := x.scrubber.inspect(ctx, c, out, out.response.Body, live)
	if !x.repeats {
		if err := in.run(); !errors.Is(err, errFound) {
			return err
		}
	}
	if !out.begun() {
		out.resize(-1)
	}
	return in.rewrite()
}

// listIn returns the items of a field that is a list.
func listIn(header http.Header, field string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(header.Values(field), ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// keepListed takes items out of such a field. If it keeps them all, it changes nothing.
func keepListed(header http.Header, field, ifNone string, keep func(item string) bool) {
	items := listIn(header, field)
	kept := slices.DeleteFunc(slices.Clone(items), func(item string) bool { return !keep(item) })
	if len(kept) == len(items) {
		return
	}
	header.Del(field)
	if list := cmp.Or(strings.Join(kept, ", "), ifNone); list != "" {
		header.Set(field, list)
	}
}
