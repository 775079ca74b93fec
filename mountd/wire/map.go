package wire

import (
	"bytes"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"harness/fs"
)

// The variables that a map's commands find.
const (
	IndexVariable = "HARNESS_INDEX" // from 1
	CountVariable = "HARNESS_COUNT"
	InputVariable = "HARNESS_INPUT"
)

// Map is the body of POST /sandboxes/{id}/map, which answers with a line for
// each Progress[MapResult, Mapped].
type Map struct {
	Command Command `json:"command"`
	// It takes one of these. An input is in InputVariable, and on stdin with a newline after it.
	Count  int      `json:"count,omitempty"`
	Inputs []string `json:"inputs,omitempty"`

	Parallel int `json:"parallel,omitempty"` // the most forks at once; the host's CPUs if 0
	// Score runs on a fresh boot of the disk that Command left, and decides in its place.
	Score Command `json:"score,omitzero"`
	// ScoreUser runs it: the sandbox's user if empty, and not User, whose home Command could prepare.
	ScoreUser string `json:"score_user,omitempty"`
	Keep      Keep   `json:"keep,omitempty"`

	// These are as in ForkMany.
	Prefix    string `json:"prefix,omitempty"`
	Ref       string `json:"ref,omitempty"`
	NoHistory bool   `json:"no_history,omitempty"`
	Keys      Keys   `json:"keys,omitempty"`

	// These are as in Exec. All but User are for the score too.
	User      string            `json:"user,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
	// MaxOutput is how many of the last bytes of each output come back: 1 MiB if 0.
	MaxOutput int `json:"max_output,omitempty"`
}

// Keep says which of a map's forks stay. With the zero value none does.
type Keep string

// The choices.
const (
	KeepFirst  Keep = "first" // to pass, which ends the map
	KeepPassed Keep = "passed"
	KeepFailed Keep = "failed"
	KeepAll    Keep = "all"
)

// A MapResult is how the command went in one fork.
type MapResult struct {
	Index     int    `json:"index"`
	Input     string `json:"input,omitempty"`
	Sandbox   string `json:"sandbox"`
	SandboxID string `json:"sandbox_id,omitempty"`
	Passed    bool   `json:"passed"`
	Kept      bool   `json:"kept"`
	// Error says why there is no verdict. A command that did not run to its end has the exit code 125.
	Error  string `json:"error,omitempty"`
	TookMS int64  `json:"took_ms"` // by the command alone
	ExecResult
	Score *ExecResult `json:"score,omitempty"`
	Notes []string    `json:"notes,omitempty"`
}

// Outcome is one word: passed, failed, or error for a fork that has no verdict.
func (r MapResult) Outcome() string {
	switch {
	case r.Passed:
		return "passed"
	case r.Error != "":
		return "error"
	}
	return "failed"
}

// Mapped sums up a map. With KeepFirst, some may have neither passed nor failed.
type Mapped struct {
	OK     bool     `json:"ok"` // all passed or, with KeepFirst, one did
	Count  int      `json:"count"`
	Passed int      `json:"passed"`
	Failed int      `json:"failed"`
	Errors int      `json:"errors"` // of the failed, those that have no verdict
	Kept   []string `json:"kept"`
}

// A Progress is a line of a long answer. It has one of its fields, and the last has Done or Error.
type Progress[Result, Sum any] struct {
	Result *Result `json:"result,omitempty"`
	Done   *Sum    `json:"done,omitempty"`
	*Error
}

// InputLines reads a file of inputs, one on each line that is not blank. It takes
// any system's line ends, and UTF-8 or, after a byte order mark, UTF-16.
func InputLines(saved []byte) (inputs []string, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), saved)
	if rest, marked := bytes.CutPrefix(saved, []byte("\ufeff")); marked {
		text = rest // the decoder would hide what is not UTF-8
	}
	if err != nil {
		return nil, fs.Errorf(syscall.EINVAL, "the input is not text: %w", err)
	}
	end := "\n"
	if !bytes.Contains(text, []byte(end)) {
		end = "\r"
	}
	for i, line := range strings.Split(string(text), end) {
		// Files that were joined have a mark where each began.
		line = strings.TrimRight(strings.TrimLeft(line, "\ufeff"), "\r")
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return nil, fs.Errorf(syscall.EINVAL, "line %d of the input has a NUL, or is not UTF-8; save it as UTF-8", i+1)
		case strings.TrimSpace(line) != "":
			inputs = append(inputs, line)
		}
	}
	if len(inputs) == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the input has no line that is not blank")
	}
	return inputs, nil
}
