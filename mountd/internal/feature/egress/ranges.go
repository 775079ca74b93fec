package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
)

// A guest could fetch a value in ranges that each hold only part of it. So the
// host is asked for a margin around each range, which is scrubbed and cut off.

const (
	maxOffset = math.MaxInt64 / 2 // and the size of what has no known size

	errBadRange   = denial("the response's range is not the one asked for, and cannot be checked for secrets")
	errWindowFull = denial("the range is complete")
)

// A span is the bytes from first to last. A negative first counts from the end.
type span struct{ first, last int64 }

func (s span) size() int64 { return max(0, s.last-s.first+1) }

func parseOffset(text string) (int64, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return int64(min(n, maxOffset)), err == nil || errors.Is(err, strconv.ErrRange)
}

// parseSpans reads what follows "bytes=", and returns nil if that is malformed.
func parseSpans(text string) (spans []span) {
	for item := range strings.SplitSeq(text, ",") {
		from, to, dash := strings.Cut(strings.TrimSpace(item), "-")
		first, hasFirst := parseOffset(from)
		last, hasLast := parseOffset(to)
		switch {
		case !dash || len(spans) == maxSpans:
			return nil
		case from == "" && hasLast && last > 0:
			spans = append(spans, span{-last, maxOffset})
		case hasFirst && to == "":
			spans = append(spans, span{first, maxOffset})
		case hasFirst && hasLast && first <= last:
			spans = append(spans, span{first, last})
		default:
			return nil
		}
	}
	return spans
}

// widenRanges adds a margin to those of a request, and returns them as they were.
func widenRanges(header http.Header, margin int64) []span {
	header.Del("Request-Range")
	field := strings.Join(header.Values("Range"), ",")
	if !strings.Contains(strings.ToLower(field), "bytes") {
		return nil
	}
	unit, list, _ := strings.Cut(field, "=")
	spans := parseSpans(list)
	if spans == nil || !strings.EqualFold(strings.TrimSpace(unit), "bytes") {
		header.Del("Range") // as a server may
		return nil
	}
	var items []string
	for _, s := range spans {
		switch {
		case s.first < 0:
			items = append(items, fmt.Sprint(s.first-margin))
		case s.last == maxOffset:
			items = append(items, fmt.Sprintf("%d-", max(0, s.first-margin)))
		default:
			items = append(items, fmt.Sprintf("%d-%d", max(0, s.first-margin), s.last+margin))
		}
	}
	header.Set("Range", "bytes="+strings.Join(items, ","))
	return spans
}

// A part is a span of something that has total bytes.
type part struct {
	span
	total int64
}

func parsePart(contentRange string) (p part, err error) {
	unit, rest, _ := strings.Cut(contentRange, " ")
	bounds, total, _ := strings.Cut(rest, "/")
	spans := parseSpans(bounds)
	size, known := parseOffset(total)
	if !known {
		size = maxOffset
	}
	if !strings.EqualFold(unit, "bytes") || len(spans) != 1 || spans[0].first < 0 || spans[0].last >= size {
		return p, errBadRange
	}
	return part{spans[0], size}, nil
}

func (p part) String() string {
	if p.total == maxOffset {
		return fmt.Sprintf("bytes %d-%d/*", p.first, p.last)
	}
	return fmt.Sprintf("bytes %d-%d/%d", p.first, p.last, p.total)
}

// narrow returns what to send of p: all from the first to the last of the
// wanted spans that begin in it, outside its margins. Those are wanted no more.
func (x *exchange) narrow(p part) (narrowed part, ok bool) {
	safe, margin := p.span, int64(x.scrubber.reach)
	if safe.first > 0 {
		safe.first += margin
	}
	if safe.last < p.total-1 {
		safe.last -= margin
	}
	narrowed = part{span{maxOffset, -1}, p.total}
	x.wanted = slices.DeleteFunc(x.wanted, func(s span) bool {
		if s.first < 0 {
			s.first = max(0, p.total+s.first)
		}
		// One that runs on into the margin may come whole in a later part.
		cut := min(s.last, p.total-1) > safe.last
		if s.first < safe.first || s.first > safe.last || cut && narrowed.size() > 0 {
			return false
		}
		narrowed.span = span{min(narrowed.first, s.first), max(narrowed.last, min(s.last, safe.last))}
		return true
	})
	return narrowed, narrowed.size() > 0
}

// relayRanges relays a 206 that answers widened ranges.
func (x *exchange) relayRanges(ctx context.Context, out *reply, c *coding) error {
	header := out.response.Header
	if kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")); kind == "multipart/byteranges" && header.Get("Content-Range") == "" {
		if c != nil {
			return denial("several ranges of a compressed body cannot be checked for secrets; ask for one at a time")
		}
		return x.relayParts(out, params["boundary"])
	}
	got, err := parsePart(header.Get("Content-Range"))
	if err != nil {
		return err
	}
	sent, ok := x.narrow(got)
	if !ok {
		return x.refuseRanges(out, got.total)
	}
	if sent != got {
		header.Set("Content-Range", sent.String())
		out.resize(sent.size())
	}
	if c != nil {
		return x.relayCompressedPart(ctx, out, c, got, sent)
	}
	if err := out.begin(); err != nil {
		return err
	}
	return x.copyPart(out, out.response.Body, got, sent)
}

func (x *exchange) copyPart(to io.Writer, from io.Reader, got, sent part) error {
	cut := &window{to: to, skip: sent.first - got.first, size: sent.size()}
	if err := x.scrubber.copy(cut, from); err != nil || cut.size == 0 {
		return err
	}
	return io.ErrUnexpectedEOF
}

func (x *exchange) relayParts(out *reply, boundary string) error {
	out.resize(-1)
	from, to := multipart.NewReader(out.response.Body, boundary), multipart.NewWriter(out)
	if err := to.SetBoundary(boundary); err != nil {
		return err
	}
	for total := int64(maxOffset); ; {
		body, err := from.NextRawPart()
		switch {
		case err == io.EOF && out.begun(): //nolint:errorlint // a wrapped EOF is a broken stream
			return to.Close()
		case err == io.EOF: //nolint:errorlint // as above
			return x.refuseRanges(out, total)
		case err != nil:
			return err
		}
		got, err := parsePart(body.Header.Get("Content-Range"))
		if err != nil {
			return err
		}
		total = got.total
		sent, ok := x.narrow(got)
		if !ok {
			continue
		}
		header := x.scrubber.header(http.Header(body.Header))
		header.Set("Content-Range", sent.String())
		content, err := to.CreatePart(textproto.MIMEHeader(header))
		if err == nil {
			err = x.copyPart(content, body, got, sent)
		}
		if err != nil {
			return err
		}
	}
}

// refuseRanges answers as the host would have, if only the margins lay before the end.
func (x *exchange) refuseRanges(out *reply, total int64) error {
	if slices.ContainsFunc(x.wanted, func(s span) bool { return s.first < total }) {
		return errBadRange
	}
	response := out.response
	response.StatusCode, response.Status = http.StatusRequestedRangeNotSatisfiable, "416 Range Not Satisfiable"
	response.Header.Set("Content-Range", fmt.Sprintf("bytes */%d", total))
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Type")
	out.resize(0)
	return nil
}

// relayCompressedPart has to decode all that comes before the part.
func (x *exchange) relayCompressedPart(ctx context.Context, out *reply, c *coding, got, sent part) error {
	body := out.response.Body
	if got.size() < got.total {
		whole, err := x.fetchWhole(ctx)
		if err != nil {
			return err
		}
		defer whole.Body.Close()
		same := func(field string) bool { return whole.Header.Get(field) == out.response.Header.Get(field) }
		if whole.StatusCode != http.StatusOK || !same("Etag") || !same("Content-Encoding") || whole.ContentLength >= 0 && whole.ContentLength != got.total {
			return errBadRange
		}
		body = whole.Body
	}
	cut := &window{to: out, skip: sent.first, size: sent.size(), stops: true}
	switch err := x.scrubber.inspect(ctx, c, cut, body, false).run(); {
	case cut.size == 0:
		return nil
	case errors.Is(err, errFound):
		return errTooFar
	default:
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
}

// fetchWhole asks again with no range, on a connection of its own.
func (x *exchange) fetchWhole(ctx context.Context) (*http.Response, error) {
	if x.request.Method != http.MethodGet {
		return nil, errBadRange
	}
	request := x.outbound(ctx)
	request.Header.Del("Range")
	request.Header.Del("If-Range")
	transport := newTransport()
	transport.DisableKeepAlives = true
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		return x.network.gateway.dialHost(ctx, x.route, alpnHTTP1)
	}
	return transport.RoundTrip(request)
}

// A window passes on size bytes after the first skip, or all of them if size is negative.
type window struct {
	to         io.Writer
	skip, size int64
	stops      bool // with errWindowFull
}

func (w *window) Write(p []byte) (taken int, err error) {
	skipped := min(w.skip, int64(len(p)))
	w.skip -= skipped
	inside := p[skipped:]
	if w.size >= 0 {
		inside = inside[:min(w.size, int64(len(inside)))]
		w.size -= int64(len(inside))
	}
	if len(inside) > 0 {
		_, err = w.to.Write(inside)
	}
	if err == nil && w.stops && w.size == 0 {
		err = errWindowFull
	}
	return len(p), err
}
