package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const sample = "secret-value-0123456789"

func scrubberOf(value string) *scrubber {
	return newScrubber([]Secret{{Value: func() string { return value }}})
}

// drawText returns a value, and a text full of it and of its parts.
func drawText(t *rapid.T) (value, text string) {
	value = rapid.OneOf(rapid.StringMatching(`[ab/" ]{4,9}`), rapid.StringMatching(`[ab]{4,20}`)).Draw(t, "value")
	parts := rapid.SliceOf(rapid.SampledFrom([]string{
		value, value[:2], value[2:], "a", "\n", "}", url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte("u:" + value)),
	})).Draw(t, "parts")
	return value, strings.Join(parts, "")
}

func drawPieces(t *rapid.T, text string) (pieces []string) {
	for text != "" {
		size := rapid.IntRange(1, len(text)).Draw(t, "size")
		pieces, text = append(pieces, text[:size]), text[size:]
	}
	return pieces
}

// A trickle gives one piece for each read, and calls waiting before it does.
type trickle struct {
	pieces  []string
	waiting func()
}

func (r *trickle) Read(p []byte) (int, error) {
	if r.waiting != nil {
		r.waiting()
	}
	if len(r.pieces) == 0 {
		return 0, io.EOF
	}
	size := copy(p, r.pieces[0])
	if r.pieces[0] = r.pieces[0][size:]; r.pieces[0] == "" {
		r.pieces = r.pieces[1:]
	}
	return size, nil
}

func TestScrubbingIgnoresHowAStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, text := drawText(t)
		s, got := scrubberOf(value), new(strings.Builder)
		err := s.copy(got, &trickle{pieces: drawPieces(t, text)})
		if err != nil || got.String() != s.text(text) || got.Len() != len(text) || strings.Contains(got.String(), value) {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
	})
}

func heldOf(s *scrubber, text string) string {
	var sent bytes.Buffer
	_, _ = s.sieve(&sent).Write([]byte(text))
	return text[sent.Len():]
}

func TestOnlyWhatMayBeginAValueIsHeldBack(t *testing.T) {
	for text, want := range map[string]string{
		`{"event":"ready"}`: "", "working...": "", "a long word": "", "sect": "", `"secret-val"`: "", "secret-val\n": "", sample: "",
		"yes": "s", "a sec": "sec", "the secret-val": "secret-val", "Basic c2VjcmV0": "c2VjcmV0",
	} {
		if got := heldOf(scrubberOf(sample), text); got != want {
			t.Errorf("of %q, %q is held back, want %q", text, got, want)
		}
	}
}

// Two values that begin alike can't be told apart by any text that holds neither.
func TestWhatIsHeldBackTellsOnlyHowAValueBegins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rest := rapid.StringMatching(`[ab]{12}`)
		one, other := "abba"+rest.Draw(t, "one"), "abba"+rest.Draw(t, "other")
		guess := rapid.StringMatching(`[ab ]{0,9}`).Draw(t, "before") + one[:rapid.IntRange(0, len(one)).Draw(t, "right")]
		if rapid.Bool().Draw(t, "encoded") {
			guess = base64.RawStdEncoding.EncodeToString([]byte(guess))
		}
		if a, b := heldOf(scrubberOf(one), guess), heldOf(scrubberOf(other), guess); a != b {
			t.Fatalf("of %q, %s holds back %q, and %s %q", guess, one, a, other, b)
		}
	})
}

func frameOf(first byte, payload string) string {
	if len(payload) < 126 {
		return string([]byte{first, byte(len(payload))}) + payload
	}
	return string(binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))) + payload
}

func TestAValueIsFoundAcrossAMessagesFrames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, text := drawText(t)
		s := scrubberOf(value)
		frames, want, scrubbed := frameOf(0x01, ""), frameOf(0x01, ""), s.text(text)
		for _, piece := range drawPieces(t, text) {
			frames, want, scrubbed = frames+frameOf(0, piece), want+frameOf(0, scrubbed[:len(piece)]), scrubbed[len(piece):]
			if rapid.Bool().Draw(t, "ping") {
				frames, want = frames+frameOf(0x89, value), want+frameOf(0x89, s.text(value))
			}
		}
		frames, want = frames+frameOf(0x80, ""), want+frameOf(0x80, "")
		var got strings.Builder
		if err := s.copyFrames(&got, &trickle{pieces: drawPieces(t, frames)}); err != nil || got.String() != want {
			t.Fatalf("%q became %q, %v", frames, &got, err)
		}
	})
}

func TestAMessageWaitsForTheNextOnlyIfAValueHasBegun(t *testing.T) {
	var got strings.Builder
	var seen []string
	from := &trickle{pieces: []string{frameOf(0x81, "yes"), frameOf(0x81, " "+sample[:9]), frameOf(0x81, sample[9:])}}
	from.waiting = func() { seen = append(seen, got.String()) }
	stars := strings.Repeat("*", len(sample))
	if err := scrubberOf(sample).copyFrames(&got, from); err != nil || !slices.Contains(seen, frameOf(0x81, "yes")) ||
		got.String() != frameOf(0x81, "yes")+frameOf(0x81, " "+stars[:9])+frameOf(0x81, stars[9:]) {
		t.Errorf("got %q, %v", seen, err)
	}
}

func TestOrdinaryMessagesDoNotWaitForShortOrUnusualValues(t *testing.T) {
	for value, text := range map[string]string{"p4ss": "pong", "hello-42": "hello", "user:password-0123456789": "user logged in"} {
		var got strings.Builder
		from := &trickle{pieces: []string{frameOf(0x81, text)}}
		from.waiting = func() {
			if len(from.pieces) == 0 && got.String() != frameOf(0x81, text) {
				t.Errorf("with %q, only %q came of %q", value, &got, text)
			}
		}
		if err := scrubberOf(value).copyFrames(&got, from); err != nil {
			t.Error(err)
		}
	}
	s := scrubberOf("https://hooks.test/0123456789")
	for text, want := range map[string]string{`{"see":"http://a.test"}`: "", "<a>http</a>": "", `"https://hoo`: "https://hoo"} {
		if got := heldOf(s, text); got != want {
			t.Errorf("of %q, %q is held back, want %q", text, got, want)
		}
	}
}

func messageOf(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func TestMessagesOfGRPCStayWellFormed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, name := scrubberOf(sample), rapid.SampledFrom([]string{"gzip", "deflate"}).Draw(t, "coding")
		var body, want string
		for _, text := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "yes", "<" + sample + ">", "a " + sample[:8] + "."}), 0, 4).Draw(t, "texts") {
			message, scrubbed := messageOf(0, text), messageOf(0, s.text(text))
			if rapid.Bool().Draw(t, "packed") {
				if message = messageOf(1, strings.Join(pack(name, text), "")); !strings.Contains(text, sample) {
					scrubbed = message
				}
			}
			body, want = body+message, want+scrubbed
		}
		var got strings.Builder
		err := s.copyMessages(t.Context(), &got, &trickle{pieces: drawPieces(t, body)}, name, newAllowance(decoderMemory))
		if err != nil || got.String() != want {
			t.Fatalf("%q became %q, %v", body, &got, err)
		}
	})
}

func TestTextIsNotTakenForTheHeadOfAMessage(t *testing.T) {
	for _, body := range []string{sample, "\x00" + sample, messageOf(1, sample)} {
		var got strings.Builder
		if err := scrubberOf(sample).copyMessages(t.Context(), &got, strings.NewReader(body), "snappy", nil); err == nil || got.Len() > 0 {
			t.Errorf("%q became %q, %v", body, &got, err)
		}
	}
}

func TestAValueIsFoundInTheSizeOfAMessage(t *testing.T) {
	for _, start := range []string{"\x00\x00", "\x00\x00\x00", "\x00\x00\x00\x00"} {
		var got strings.Builder
		s, body := scrubberOf(sample), start+sample+"\n"
		err := s.copyMessages(t.Context(), &got, strings.NewReader(body), "", nil)
		if !errors.Is(err, io.ErrUnexpectedEOF) || got.String() != s.text(body) {
			t.Errorf("%q became %q, %v", body, &got, err)
		}
	}
}

func FuzzScrubber(f *testing.F) {
	f.Add("secret", "a secret, c2VjcmV0 and secre", uint8(3))
	f.Add("aaaa", "aaaaaaa\naaa", uint8(0))
	f.Fuzz(func(t *testing.T, value, text string, step uint8) {
		if len(value) < 4 || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == '*' }) {
			return
		}
		var pieces []string
		for piece := range slices.Chunk([]byte(text), int(step)+1) {
			pieces = append(pieces, string(piece))
		}
		s, got := scrubberOf(value), new(strings.Builder)
		if err := s.copy(got, &trickle{pieces: pieces}); err != nil || got.String() != s.text(text) || strings.Contains(got.String(), value) {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x81\x06secret\x82\x7e\x00\x01x\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Add([]byte(messageOf(0, "sec") + messageOf(0x80, "ret")))
	f.Fuzz(func(t *testing.T, frames []byte) {
		s := scrubberOf("secret")
		var socket, messages bytes.Buffer
		_ = s.copyFrames(&socket, bytes.NewReader(frames))
		_ = s.copyMessages(t.Context(), &messages, bytes.NewReader(frames), "", nil)
		for _, got := range [][]byte{socket.Bytes(), messages.Bytes()} {
			for i, b := range got {
				if b != frames[i] && b != '*' {
					t.Fatalf("%q became %q", frames, got)
				}
			}
		}
	})
}
