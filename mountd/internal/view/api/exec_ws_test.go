package api

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/wire"
)

func TestABadStartFrameNamesItsField(t *testing.T) {
	for frame, field := range map[string]string{
		`{"command": "a", "cwd": 7}`:            "cwd",
		`{"command": "a", "env": ["A=b"]}`:      "env",
		`{"command": "a", "timeout_ms": "1"}`:   "timeout_ms",
		`{"command": "a", "timeout": 1}`:        "timeout",
		`{"pty": {"cols": "wide", "rows": 24}}`: "pty.cols",
	} {
		var start wire.Start
		err := decodeFrame("start", []byte(frame), &start)
		if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v, want a refusal that names %s", frame, err, field)
		}
	}
}
