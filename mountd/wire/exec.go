// Package wire is what the API and its client agree on.
package wire

import "encoding/json"

// A Frame is the first byte of a binary message on the exec WebSocket.
type Frame byte

// The frames. Start comes first and Exit last.
const (
	FrameStart     Frame = iota // a Start, as JSON
	FrameStdin                  // bytes
	FrameStdinEnd               // nothing
	FrameStdout                 // bytes
	FrameStderr                 // bytes
	FrameResize                 // a Size, as JSON
	FrameSignal                 // one byte: its number
	FrameExit                   // an Exit, as JSON
	FrameStdinDone              // nothing; one for each FrameStdin, if Start asked
)

// With returns the message that carries a payload.
func (f Frame) With(payload []byte) []byte { return append([]byte{byte(f)}, payload...) }

// MaxMessage is the most bytes in one message.
const MaxMessage = 4 << 20

// StdinWindow is how many stdin messages may wait for a job that is not
// reading. A client that sends no more can always get a signal through.
const StdinWindow = 8

// A Start says what to run. With a terminal and no command, it is a login shell.
type Start struct {
	Command json.RawMessage `json:"command,omitempty"` // an sh script, or an array of arguments
	// Argv stands in for Command when the arguments need not be UTF-8.
	Argv      [][]byte          `json:"argv_base64,omitempty"`
	User      string            `json:"user,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
	PTY       *Size             `json:"pty,omitempty"`
	StdinDone bool              `json:"stdin_done,omitempty"`
	// KillOnClose kills the command if the socket closes before it has ended.
	KillOnClose bool `json:"kill_on_close,omitempty"`
}

// A Size is that of a terminal.
type Size struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
}

// An Exit says how a command ended.
type Exit struct {
	Code     int    `json:"exit_code"`
	Error    string `json:"error,omitempty"` // set if the fault is harness's
	Errno    string `json:"code,omitempty"`  // the name of that error's errno
	TimedOut bool   `json:"timed_out,omitempty"`
}
