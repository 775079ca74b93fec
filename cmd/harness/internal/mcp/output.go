package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// What is answered goes into a model's context, which is small and costly.
const (
	maxAnswer = 48 << 10
	maxError  = 4 << 10
)

// say makes an answer of texts.
func say(texts ...string) (content []sdk.Content) {
	for _, text := range texts {
		content = append(content, &sdk.TextContent{Text: strings.ToValidUTF8(text, "\ufffd")})
	}
	return content
}

// An ends keeps the start and the end of what is written to it, where a
// command tells what it is doing and how that went.
type ends struct {
	limit      int
	head, tail []byte
	dropped    int64
	lost       int64 // bytes that came before all of these, and were not kept
}

func (e *ends) Write(p []byte) (int, error) {
	half := e.limit / 2
	first := min(len(p), half-len(e.head))
	e.head, e.tail = append(e.head, p[:first]...), append(e.tail, p[first:]...)
	if over := len(e.tail) - half; over > 0 {
		e.tail, e.dropped = e.tail[over:], e.dropped+int64(over)
	}
	return len(p), nil
}

func (e *ends) String() string {
	if e.dropped == 0 {
		return string(e.head) + string(e.tail)
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", e.head, e.dropped, e.tail)
}

// size returns how many bytes were written.
func (e *ends) size() int64 { return int64(len(e.head)+len(e.tail)) + e.dropped }

// cutHalfCharacter takes off the start of a character whose rest is yet to come, and returns its length.
func (e *ends) cutHalfCharacter() int {
	last := &e.tail
	if len(e.tail) == 0 {
		last = &e.head
	}
	for n := 1; n < utf8.UTFMax && n <= len(*last); n++ {
		if at := len(*last) - n; !utf8.FullRune((*last)[at:]) {
			*last = (*last)[:at]
			return n
		}
	}
	return 0
}

// newOutputs shares an answer's room between a command's streams.
func newOutputs() (stdout, stderr *ends) {
	return &ends{limit: maxAnswer * 2 / 3}, &ends{limit: maxAnswer / 3}
}

func sayOutputs(status string, stdout, stderr *ends) []sdk.Content {
	return say(status + stdout.section("stdout") + stderr.section("stderr"))
}

func (e *ends) section(title string) string {
	text := e.String()
	if e.lost > 0 {
		text = fmt.Sprintf("[%d bytes were not kept]\n%s", e.lost, text)
	}
	if text == "" {
		return ""
	}
	return "\n" + title + ":\n" + text
}

func clip(text string, limit int) string {
	e := ends{limit: limit}
	_, _ = e.Write([]byte(text))
	return e.String()
}

// sayLines answers with lines, or with otherwise if there are none.
func sayLines(lines []string, otherwise string) []sdk.Content {
	if len(lines) == 0 {
		return say(otherwise)
	}
	return say(clip(strings.Join(lines, "\n"), maxAnswer))
}
