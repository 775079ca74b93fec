package launch

import (
	"strings"
	"sync"
	"unicode"
)

const (
	tailBytes = 8 << 10
	tailLines = 12
)

// A tail keeps the end of an output that a guest may make endless.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p[max(0, len(p)-tailBytes):]...)
	t.kept = t.kept[max(0, len(t.kept)-tailBytes):]
	return len(p), nil
}

// String is safe to show on a terminal.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return -1
	}, string(t.kept))
}

// lastWords is a clause, on one line, to end a sentence with.
func (t *tail) lastWords() string {
	var lines []string
	for line := range strings.Lines(t.String()) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
		// Registers follow a panic, and would push out its cause.
		if strings.Contains(line, "Kernel panic") {
			break
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "; its last words: " + strings.Join(lines[max(0, len(lines)-tailLines):], " | ")
}
