package wire

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A TrailEvent is one entry of an audit trail. GET /sandboxes/{name}/events
// answers with an array of them, oldest first.
type TrailEvent struct {
	ID        int64     `json:"id"` // rises, with gaps
	Time      time.Time `json:"time"`
	Sandbox   string    `json:"sandbox,omitempty"` // its name at that time; empty in the daemon's trail
	SandboxID string    `json:"sandbox_id,omitempty"`
	// Who is tree, socket, daemon, or token, login, guest, ssh, agent or stranger with ":" and which.
	Who    string            `json:"who"`
	Action string            `json:"action"`
	Facts  map[string]string `json:"facts,omitempty"`
	Error  string            `json:"error,omitempty"` // the name of an errno, if it failed or was refused
}

// String gives one line with no control character: TIME WHO ACTION [KEY=VALUE…] [error=ERRNO].
func (e TrailEvent) String() string {
	words := []string{e.Time.UTC().Format("2006-01-02T15:04:05.000Z"), oneWord(e.Who), oneWord(e.Action)}
	for _, key := range slices.Sorted(maps.Keys(e.Facts)) {
		words = append(words, oneWord(key)+"="+oneWord(e.Facts[key]))
	}
	if e.Error != "" {
		words = append(words, "error="+oneWord(e.Error))
	}
	return strings.Join(words, " ")
}

// oneWord quotes a text that could pass for more than one word, or steer a terminal.
func oneWord(text string) string {
	unclear := func(r rune) bool {
		return !unicode.IsPrint(r) || r == utf8.RuneError || strings.ContainsRune(` "=\`, r)
	}
	if text == "" || strings.ContainsFunc(text, unclear) {
		return strconv.Quote(text)
	}
	return text
}
