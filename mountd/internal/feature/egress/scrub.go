package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A scrubber overwrites secrets with stars. It keeps every length, so sizes,
// ranges and frames stay true.
type scrubber struct {
	needles [][]byte // longest first
}

func newScrubber(secrets []Secret) *scrubber {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, spellings(secret.Value())...)
	}
	slices.Sort(forms)
	s := new(scrubber)
	for _, form := range slices.Compact(forms) {
		if form != "" {
			s.needles = append(s.needles, []byte(form))
		}
	}
	slices.SortStableFunc(s.needles, func(a, b []byte) int { return len(b) - len(a) })
	return s
}

// spellings returns the ways in which a server is likely to repeat value.
func spellings(value string) []string {
	unquote := func(text string) string { return text[1 : len(text)-1] }
	encoded, _ := json.Marshal(value)
	quoted := unquote(strconv.Quote(value))
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value),
		unquote(string(encoded)), quoted, strings.ReplaceAll(quoted, "/", `\/`),
	}
	// In base64, the digits that depend on the value alone, at each alignment.
	for shift := range 3 {
		digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		if first, end := (shift*8+5)/6, (shift+len(value))*8/6; first < end {
			forms = append(forms, digits[first:end])
		}
	}
	return forms
}

// scrub overwrites in masked, which is as long as text, the secrets in text.
func (s *scrubber) scrub(masked, text []byte) {
	for _, needle := range s.needles {
		for from := 0; ; from++ {
			at := bytes.Index(text[from:], needle)
			if at < 0 {
				break
			}
			from += at
			for i := range needle {
				masked[from+i] = '*'
			}
		}
	}
}

func (s *scrubber) text(text string) string {
	masked := []byte(text)
	s.scrub(masked, []byte(text))
	return string(masked)
}

// inName reports whether a header's name, whose case is lost, holds a secret.
func (s *scrubber) inName(name string) bool {
	lower := bytes.ToLower([]byte(name))
	return slices.ContainsFunc(s.needles, func(needle []byte) bool { return bytes.Contains(lower, bytes.ToLower(needle)) })
}

// undecided returns how many of the last bytes of text may begin a secret. It
// does not look at whether they really do: a guest that saw which bytes are held
// back could guess a value letter by letter. No value has a control character,
// so a stream of lines or events is never held up.
func (s *scrubber) undecided(text []byte) (count int) {
	for len(s.needles) > 0 && count < min(len(text), len(s.needles[0])-1) && text[len(text)-1-count] >= ' ' {
		count++
	}
	return count
}

func (s *scrubber) reader(source io.Reader) io.Reader {
	return &scrubbedReader{scrubber: s, source: source}
}

type scrubbedReader struct {
	scrubber *scrubber
	source   io.Reader
	text     []byte // read and not yet returned
	masked   []byte // the same, scrubbed
	ready    int    // how much of it is decided
	err      error
}

func (r *scrubbedReader) Read(p []byte) (int, error) {
	for r.ready == 0 && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		var size int
		size, r.err = r.source.Read(p)
		r.text, r.masked = append(r.text, p[:size]...), append(r.masked, p[:size]...)
		r.scrubber.scrub(r.masked, r.text)
		if r.ready = len(r.text); r.err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken stream
			r.ready -= r.scrubber.undecided(r.text)
		}
	}
	size := copy(p, r.masked[:r.ready])
	r.text, r.masked = slices.Delete(r.text, 0, size), slices.Delete(r.masked, 0, size)
	r.ready -= size
	return size, nil
}

// A scrubbedSocket scrubs each WebSocket frame from a server by itself, so that
// none waits for the next.
type scrubbedSocket struct {
	io.ReadWriteCloser
	scrubber *scrubber
	frame    io.Reader
}

func (s *scrubbedSocket) Read(p []byte) (int, error) {
	for {
		if s.frame == nil {
			head, size, err := readFrameHead(s.ReadWriteCloser)
			if err != nil {
				return 0, err
			}
			s.frame = io.MultiReader(bytes.NewReader(head), s.scrubber.reader(io.LimitReader(s.ReadWriteCloser, size)))
		}
		size, err := s.frame.Read(p)
		if err != io.EOF {
			return size, err
		}
		if s.frame = nil; size > 0 {
			return size, nil
		}
	}
}

func readFrameHead(source io.Reader) (head []byte, size int64, err error) {
	head = make([]byte, 2, 10)
	if _, err := io.ReadFull(source, head); err != nil {
		return nil, 0, err
	}
	const reservedBits, masked = 0x70, 0x80
	if head[0]&reservedBits != 0 || head[1]&masked != 0 {
		return nil, 0, denial("a compressed or masked frame cannot be checked for secrets")
	}
	switch head[1] {
	case 126:
		head = head[:4]
		_, err = io.ReadFull(source, head[2:])
		return head, int64(binary.BigEndian.Uint16(head[2:])), err
	case 127:
		head = head[:10]
		_, err = io.ReadFull(source, head[2:])
		return head, int64(binary.BigEndian.Uint64(head[2:]) & math.MaxInt64), err
	}
	return head, int64(head[1]), nil
}
