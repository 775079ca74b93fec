package egress

import (
	"io"
	"slices"
)

// A sieve scrubs a stream on its way to a writer. It holds back only the bytes
// at the end that may begin a secret, until what follows tells.
type sieve struct {
	scrubber *scrubber
	to       io.Writer
	found    bool // a secret has come

	text    []byte // the end of what has been sent, and then what is held
	masked  []byte // the same, scrubbed
	sent    int
	framing []framing
	out     []byte
}

// framing is bytes that go between those of the text, and are not scrubbed.
type framing struct {
	before int // an index in text
	data   []byte
}

func (s *scrubber) sieve(to io.Writer) *sieve { return &sieve{scrubber: s, to: to} }

// copy scrubs all of a stream. If that breaks off, what is held is lost.
func (s *scrubber) copy(to io.Writer, from io.Reader) error {
	sieve := s.sieve(to)
	if _, err := io.Copy(sieve, from); err != nil {
		return err
	}
	return sieve.flush()
}

func (s *sieve) Write(p []byte) (int, error) {
	s.text, s.masked = append(s.text, p...), append(s.masked, p...)
	if s.scrubber.scrub(s.masked, s.text) {
		s.found = true
	}
	possible, _ := s.scrubber.undecided(s.text)
	return len(p), s.sendAllBut(possible)
}

// frame puts data after what has been written. A secret is found across it.
func (s *sieve) frame(data []byte) error {
	if len(s.framing) > s.scrubber.reach+maxEmptyFrames {
		return denial("too many frames came inside what may be a secret")
	}
	s.framing = append(s.framing, framing{len(s.text), data})
	return s.sendAllBut(s.held())
}

// pause is for the end of a message, which somebody may be waiting for. It
// holds back only a secret that has plainly begun.
func (s *sieve) pause() error {
	_, begun := s.scrubber.undecided(s.text)
	return s.sendAllBut(begun)
}

// flush holds nothing back. If a secret does go on, the rest of it is scrubbed.
func (s *sieve) flush() error { return s.sendAllBut(0) }

func (s *sieve) held() int { return len(s.text) - s.sent }

func (s *sieve) sendAllBut(count int) (err error) {
	end := max(s.sent, len(s.text)-count)
	s.out = s.out[:0]
	for ; len(s.framing) > 0 && s.framing[0].before <= end; s.framing = s.framing[1:] {
		next := s.framing[0]
		s.out = append(append(s.out, s.masked[s.sent:next.before]...), next.data...)
		s.sent = next.before
	}
	s.out = append(s.out, s.masked[s.sent:end]...)

	spent := max(0, min(end, len(s.text)-s.scrubber.reach))
	s.text, s.masked, s.sent = slices.Delete(s.text, 0, spent), slices.Delete(s.masked, 0, spent), end-spent
	for i := range s.framing {
		s.framing[i].before -= spent
	}
	if len(s.out) > 0 {
		_, err = s.to.Write(s.out)
	}
	return err
}
