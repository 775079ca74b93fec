package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxLead is how many of a value's first bytes a guest may find out. It sees
// which bytes of a stream are held back, and may be able to make a host echo
// its guesses. If that depended on all of a value, it could guess letter by letter.
const maxLead = 4

// A scrubber overwrites secrets with stars. It keeps every length, so sizes,
// ranges and frames stay true.
type scrubber struct {
	needles []needle
	reach   int // the most bytes that a needle has beside any one of them
}

// A needle is one spelling of a value.
type needle struct {
	text []byte
	lead []byte // the start of text: all that decides what is held back
	// mayHave tells what kind of bytes text has, and nothing more about it.
	mayHave func(byte) bool
	// telling says that an ordinary message seldom ends with its lead, and
	// only bytes of its kind after that.
	telling bool
}

func newScrubber(secrets []Secret) *scrubber {
	s, seen := new(scrubber), map[string]bool{"": true}
	for _, secret := range secrets {
		value := secret.Value()
		lead := min(max(len(value)/3, 1), maxLead)
		for _, form := range spellings(value) {
			if seen[form] {
				continue
			}
			seen[form] = true
			n := needle{text: []byte(form), lead: []byte(form[:min(lead, len(form))]), mayHave: inLine}
			switch {
			case all(n.text, inToken):
				n.mayHave, n.telling = inToken, lead == maxLead
			case all(n.text, inPhrase):
				n.mayHave = inPhrase
			}
			s.needles, s.reach = append(s.needles, n), max(s.reach, len(form)-1)
		}
	}
	return s
}

func all(text []byte, is func(byte) bool) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return !is(b) })
}

func inToken(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte(`-._~+/=%\`, b) >= 0
}

// inPhrase is false of the bytes that end a message in JSON or XML.
func inPhrase(b byte) bool { return inLine(b) && strings.IndexByte(`"]}>`, b) < 0 }

// inLine is true of every byte of every value.
func inLine(b byte) bool { return b >= ' ' }

// spellings returns the ways in which a server is likely to repeat value.
func spellings(value string) []string {
	unquote := func(text string) string { return text[1 : len(text)-1] }
	encoded, _ := json.Marshal(value)
	quoted := unquote(strconv.Quote(value))
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value),
		unquote(string(encoded)), quoted, strings.ReplaceAll(quoted, "/", `\/`),
		statusEscape(value),
	}
	// In base64, the digits that depend on the value alone, at each alignment.
	for shift := range 3 {
		digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		if first, end := (shift*8+5)/6, (shift+len(value))*8/6; first < end {
			forms = append(forms, digits[first:end], strings.NewReplacer("+", "-", "/", "_").Replace(digits[first:end]))
		}
	}
	return forms
}

// statusEscape writes text as gRPC does in a status message.
func statusEscape(text string) string {
	var escaped []byte
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '%' {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// scrub overwrites in masked, which is as long as text, the secrets in text.
func (s *scrubber) scrub(masked, text []byte) (found bool) {
	for _, needle := range s.needles {
		for from := 0; ; from++ {
			at := bytes.Index(text[from:], needle.text)
			if at < 0 {
				break
			}
			from, found = from+at, true
			for i := range needle.text {
				masked[from+i] = '*'
			}
		}
	}
	return found
}

func (s *scrubber) finds(text []byte) bool {
	return slices.ContainsFunc(s.needles, func(n needle) bool { return bytes.Contains(text, n.text) })
}

func (s *scrubber) text(text string) string {
	masked := []byte(text)
	s.scrub(masked, []byte(text))
	return string(masked)
}

// header returns a scrubbed copy, without the fields whose names hold a secret.
func (s *scrubber) header(header http.Header) http.Header {
	scrubbed := http.Header{}
	for name, values := range header {
		if s.inName(name) {
			continue
		}
		scrubbed[name] = nil
		for _, value := range values {
			if strings.HasSuffix(name, "-Bin") {
				value = s.inBase64(value)
			}
			scrubbed[name] = append(scrubbed[name], s.text(value))
		}
	}
	return scrubbed
}

// inBase64 scrubs gRPC's binary metadata, in which a star would be malformed.
func (s *scrubber) inBase64(digits string) string {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(digits, "="))
	if err != nil || !s.finds(data) {
		return digits
	}
	return base64.RawStdEncoding.EncodeToString([]byte(s.text(string(data))))
}

// inName reports whether a header's name, whose case is lost, holds a secret.
func (s *scrubber) inName(name string) bool {
	lower := bytes.ToLower([]byte(name))
	return slices.ContainsFunc(s.needles, func(n needle) bool { return bytes.Contains(lower, bytes.ToLower(n.text)) })
}

// undecided returns how many of the last bytes of text may begin a secret. Begun
// counts only from the whole lead of a telling needle.
func (s *scrubber) undecided(text []byte) (possible, begun int) {
	for _, n := range s.needles {
		size := 0
		for size < min(len(text), len(n.text)-1) && n.mayHave(text[len(text)-1-size]) {
			size++
		}
		tail := text[len(text)-size:]
		if at := bytes.Index(tail, n.lead); at >= 0 {
			possible = max(possible, len(tail)-at)
			if n.telling {
				begun = max(begun, len(tail)-at)
			}
		}
		for part := 1; part < len(n.lead); part++ {
			if bytes.HasSuffix(tail, n.lead[:part]) {
				possible = max(possible, part)
			}
		}
	}
	return possible, begun
}
