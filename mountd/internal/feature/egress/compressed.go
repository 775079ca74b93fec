package egress

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash"
	"io"
	"slices"
)

const (
	errFound  = denial("a compressed body holds a secret")
	errTooFar = denial("a compressed body holds a secret too far in to be scrubbed, and was cut off; ask again, and it will be")
)

// An inspection passes on a compressed body byte for byte. It is its decoder's
// source, and sends only the bytes whose content it has seen to be free of secrets.
type inspection struct {
	ctx    context.Context
	coding *coding
	from   io.Reader
	to     io.Writer
	// live sends each flush at once. Otherwise the first bytes wait, so that a
	// secret near the start can still change the body's length.
	live bool

	content *sieve
	fresh   bool // content has come since the decoder last read

	raw     []byte
	partial bool  // raw has lost its start
	ended   error // what from has said last
	// Each of these is at or before the one above it.
	decoded position
	checked position
	due     position
	sent    position
}

// A position is an index in raw, and the size of the content before it.
type position struct {
	raw     int
	content int64
}

func (s *scrubber) inspect(ctx context.Context, c *coding, to io.Writer, from io.Reader, live bool) *inspection {
	return &inspection{ctx: ctx, coding: c, from: from, to: to, live: live, content: s.sieve(io.Discard)}
}

// run returns errFound, with nothing of it sent, if the body holds a secret.
func (in *inspection) run() error {
	if err := in.fill(); len(in.raw) == 0 && errors.Is(err, io.EOF) {
		return nil
	}
	_, err := in.coding.decode(writerFunc(in.check), in)
	if in.content.found {
		return errFound // whatever the decoder has made of that
	} else if err != nil {
		return err
	}
	return in.send(in.decoded)
}

func (in *inspection) check(content []byte) (int, error) {
	_, _ = in.content.Write(content) // it writes to nothing
	if in.content.found {
		return 0, errFound
	}
	in.decoded.content += int64(len(content))
	in.fresh = in.fresh || len(content) > 0
	return len(content), in.ctx.Err()
}

func (in *inspection) Read(p []byte) (int, error) {
	if err := in.ready(); err != nil {
		return 0, err
	}
	size := copy(p, in.raw[in.decoded.raw:])
	in.decoded.raw += size
	return size, nil
}

func (in *inspection) ReadByte() (byte, error) {
	if err := in.ready(); err != nil {
		return 0, err
	}
	in.decoded.raw++
	return in.raw[in.decoded.raw-1], nil
}

// ready comes before each of the decoder's reads. The first read after content
// shows that the decoder has given all that it can make of the bytes before.
func (in *inspection) ready() error {
	drained := in.decoded.raw == len(in.raw)
	if in.fresh && in.content.held() == 0 {
		in.checked = in.decoded
		flushed := drained || bytes.HasSuffix(in.raw[:in.decoded.raw], []byte(in.coding.flushMark))
		if in.live && flushed {
			in.due = in.checked
		}
	}
	in.fresh = false
	if !drained {
		return nil
	}
	if in.ended != nil {
		return in.ended
	}
	in.partial = in.partial || len(in.raw) > lookahead
	if in.partial {
		in.due = in.checked
	}
	if err := in.send(in.due); err != nil {
		return err
	}
	if in.partial {
		in.forgetSent()
	}
	if len(in.raw) > 2*lookahead {
		return denial("a compressed body goes on for too long with no content to check for secrets")
	}
	return in.fill()
}

// fill returns an error only if it got nothing.
func (in *inspection) fill() error {
	const step = 32 << 10
	in.raw = slices.Grow(in.raw, step)
	for in.ended == nil {
		var size int
		size, in.ended = in.from.Read(in.raw[len(in.raw):][:step])
		in.raw = in.raw[:len(in.raw)+size]
		if size > 0 {
			return nil
		}
	}
	return in.ended
}

func (in *inspection) send(end position) error {
	if end.raw == in.sent.raw {
		return nil
	}
	// A file's name or a comment is no part of the content.
	if scrubber := in.content.scrubber; scrubber.finds(in.raw[max(0, in.sent.raw-scrubber.reach):end.raw]) {
		in.content.found = true
		return errFound
	}
	_, err := in.to.Write(in.raw[in.sent.raw:end.raw])
	in.sent = end
	return err
}

func (in *inspection) forgetSent() {
	spent := in.sent.raw
	in.raw = slices.Delete(in.raw, 0, spent)
	for _, p := range []*position{&in.decoded, &in.checked, &in.due, &in.sent} {
		p.raw -= spent
	}
}

// rewrite sends what run has not, scrubbed and in stored blocks. So its size
// tells nothing of the secret either.
func (in *inspection) rewrite() error {
	if in.partial {
		return errTooFar
	}
	out, err := in.coding.resume(in.to, in.raw[:in.sent.raw], in.sent.content)
	if err != nil {
		return err
	}
	rest := in.from
	if in.ended != nil {
		rest = failedReader{in.ended}
	}
	sieve := in.content.scrubber.sieve(&window{to: out, skip: in.sent.content, size: -1})
	if _, err := in.coding.decode(sieve, bufio.NewReader(io.MultiReader(bytes.NewReader(in.raw), rest))); err != nil {
		return err
	}
	if err := sieve.flush(); err != nil {
		return err
	}
	_, err = in.to.Write(in.coding.end(out.start, out.sum, out.size))
	return err
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// A storedStream writes content in a coding, without compressing it.
type storedStream struct {
	coding *coding
	to     io.Writer
	start  []byte
	sum    hash.Hash
	size   int64
}

// resume goes on from the bytes that were sent, which hold size bytes of content.
// That works only between blocks, so it first tries whether they could end there.
func (c *coding) resume(to io.Writer, sent []byte, size int64) (*storedStream, error) {
	s := &storedStream{coding: c, to: to, start: sent, sum: c.newSum(), size: size}
	if len(sent) > 0 {
		if _, err := c.decode(s.sum, bytes.NewReader(sent)); err != nil || !c.repeats {
			got, err := c.decode(io.Discard, bytes.NewReader(slices.Concat(sent, c.end(sent, s.sum, size))))
			if err != nil || got != size {
				return nil, errTooFar
			}
			return s, nil
		}
	}
	s.start, s.sum, s.size = []byte(c.start), c.newSum(), 0
	_, err := to.Write(s.start)
	return s, err
}

func (s *storedStream) Write(content []byte) (int, error) {
	var blocks []byte
	for block := range slices.Chunk(content, storedBlock) {
		blocks = append(append(blocks, s.coding.blockHead(len(block))...), block...)
	}
	if s.coding.flushMark != "" {
		blocks = append(blocks, s.coding.blockHead(0)...)
	}
	s.sum.Write(content)
	s.size += int64(len(content))
	_, err := s.to.Write(blocks)
	return len(content), err
}
