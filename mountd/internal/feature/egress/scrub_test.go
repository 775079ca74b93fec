package egress

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func scrubberOf(value string) *scrubber {
	return newScrubber([]Secret{{Value: func() string { return value }}})
}

func TestScrubbingIgnoresHowAStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[ab/" ]{4,9}`).Draw(t, "value")
		parts := rapid.SliceOf(rapid.SampledFrom([]string{
			value, value[:2], value[2:], "a", "\n", url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte("u:" + value)),
		})).Draw(t, "parts")
		text := strings.Join(parts, "")
		var pieces []io.Reader
		for rest := text; rest != ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			pieces, rest = append(pieces, strings.NewReader(rest[:size])), rest[size:]
		}
		s := scrubberOf(value)
		got, err := io.ReadAll(s.reader(io.MultiReader(pieces...)))
		if err != nil || string(got) != s.text(text) || len(got) != len(text) || strings.Contains(string(got), value) {
			t.Fatalf("%q became %q, %v", text, got, err)
		}
	})
}

func TestWhatIsHeldBackTellsNothing(t *testing.T) {
	s := scrubberOf("secret-value")
	if right, wrong := s.undecided([]byte("data: secr")), s.undecided([]byte("data: xxxx")); right != wrong {
		t.Errorf("a right guess holds %d bytes back, and a wrong one %d", right, wrong)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x81\x06secret\x82\x7e\x00\x01x\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		source := struct {
			io.Reader
			io.WriteCloser
		}{Reader: bytes.NewReader(frames)}
		got, _ := io.ReadAll(&scrubbedSocket{ReadWriteCloser: source, scrubber: scrubberOf("secret")})
		for i, b := range got {
			if b != frames[i] && b != '*' {
				t.Fatalf("%q became %q", frames, got)
			}
		}
	})
}
