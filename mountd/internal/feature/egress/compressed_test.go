package egress

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"
)

func codingNames() []string { return []string{"gzip", "deflate", "br", "zstd"} }

// pack returns what an encoder sends for each text that it flushes, and then its ending.
func pack(name string, texts ...string) (pieces []string) {
	var out bytes.Buffer
	var encoder interface {
		io.WriteCloser
		Flush() error
	}
	switch name {
	case "gzip":
		encoder, _ = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	case "deflate":
		encoder, _ = zlib.NewWriterLevel(&out, zlib.BestSpeed)
	case "br":
		encoder = brotli.NewWriterOptions(&out, brotli.WriterOptions{Quality: 2, LGWin: 16})
	case "zstd":
		encoder, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
	}
	for _, text := range texts {
		_, _ = io.WriteString(encoder, text)
		_ = encoder.Flush()
		pieces = append(pieces, string(out.Next(out.Len())))
	}
	_ = encoder.Close()
	return append(pieces, out.String())
}

func unpack(name string, packed []byte) (string, error) {
	var text strings.Builder
	_, err := codingNamed(name).decode(&text, bytes.NewReader(packed))
	return text.String(), err
}

func passCompressed(s *scrubber, name string, to io.Writer, from io.Reader, live bool) error {
	in := s.inspect(context.Background(), codingNamed(name), to, from, live)
	if err := in.run(); !errors.Is(err, errFound) {
		return err
	}
	return in.rewrite()
}

func TestACompressedBodyIsUnchangedUnlessItHoldsAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, text := drawText(t)
		s, name, live := scrubberOf(value), rapid.SampledFrom(codingNames()).Draw(t, "coding"), rapid.Bool().Draw(t, "live")
		pieces := pack(name, drawPieces(t, text)...)
		packed, recut := strings.Join(pieces, ""), rapid.Bool().Draw(t, "recut")
		if recut {
			pieces = drawPieces(t, packed)
		}
		var sent bytes.Buffer
		err := passCompressed(s, name, &sent, &trickle{pieces: pieces}, live)
		got, decodeErr := unpack(name, sent.Bytes())
		switch {
		case s.text(text) == text && !s.finds([]byte(packed)):
			if err != nil || sent.String() != packed {
				t.Fatalf("%q became %q, %v", packed, &sent, err)
			}
		case errors.Is(err, errTooFar) && live && recut && name == "br": // what had been sent ended inside a block
			if decodeErr == nil || !strings.HasPrefix(s.text(text), got) {
				t.Fatalf("%q was cut to %q, %v", text, got, decodeErr)
			}
		case err != nil || decodeErr != nil || got != s.text(text):
			t.Fatalf("%q became %q, %v, %v", text, got, err, decodeErr)
		}
	})
}

func TestEachFlushIsSentBeforeTheNextIsAwaited(t *testing.T) {
	events := []string{`{"one":1}`, "data: two\n\n", `"` + sample + `"`, `{"four":4}`}
	for _, name := range codingNames() {
		var sent bytes.Buffer
		s, from := scrubberOf(sample), &trickle{pieces: pack(name, events...)}
		from.waiting = func() {
			given := min(len(events), len(events)+1-len(from.pieces))
			if got, _ := unpack(name, sent.Bytes()); got != s.text(strings.Join(events[:given], "")) {
				t.Errorf("%s: after %d events, the guest has %q", name, given, got)
			}
		}
		if err := passCompressed(s, name, &sent, from, true); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestALargeBodyIsCutOffBeforeAValue(t *testing.T) {
	noise := make([]byte, 3*lookahead/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	text := hex.EncodeToString(noise)
	for _, name := range codingNames() {
		pieces := pack(name, text+sample[:9], sample[9:])
		var sent bytes.Buffer
		if err := passCompressed(scrubberOf("another-value"), name, &sent, &trickle{pieces: slices.Clone(pieces)}, false); err != nil || sent.String() != strings.Join(pieces, "") {
			t.Errorf("%s without the value: %d bytes, %v", name, sent.Len(), err)
		}
		sent.Reset()
		err := passCompressed(scrubberOf(sample), name, &sent, &trickle{pieces: pieces}, false)
		if got, _ := unpack(name, sent.Bytes()); !errors.Is(err, errTooFar) || got == "" || !strings.HasPrefix(text, got) {
			t.Errorf("%s with the value: %d bytes of content, %v", name, len(got), err)
		}
	}
}

func TestAValueBesideTheContentIsLeftOut(t *testing.T) {
	var packed, sent bytes.Buffer
	encoder := gzip.NewWriter(&packed)
	encoder.Name = sample
	_, _ = io.WriteString(encoder, "content")
	_ = encoder.Close()
	err := passCompressed(scrubberOf(sample), "gzip", &sent, &packed, true)
	if got, _ := unpack("gzip", sent.Bytes()); err != nil || got != "content" || strings.Contains(sent.String(), sample) {
		t.Errorf("got %q, %v", &sent, err)
	}
}

func FuzzCompressed(f *testing.F) {
	for i, name := range codingNames() {
		f.Add(uint8(i), []byte(strings.Join(pack(name, "one\n", "a secret\n"), "")), uint8(7))
	}
	f.Fuzz(func(t *testing.T, coding uint8, packed []byte, step uint8) {
		name, from := codingNames()[coding%4], new(trickle)
		for piece := range slices.Chunk(packed, int(step)+1) {
			from.pieces = append(from.pieces, string(piece))
		}
		var sent bytes.Buffer
		_ = passCompressed(scrubberOf("secret"), name, &cappedWriter{to: &sent, room: 1 << 20}, from, true)
		if got, _ := unpack(name, sent.Bytes()); strings.Contains(got, "secret") {
			t.Fatalf("%q became %q", packed, &sent)
		}
	})
}
