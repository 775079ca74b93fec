package ops

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/wire"
)

func TestABadStartNamesItsField(t *testing.T) {
	for frame, field := range map[string]string{
		`{}`:                                    "command",
		`{"command": 7}`:                        "command",
		`{"command": ["a", 7]}`:                 "command",
		`{"command": ["a\u0000"]}`:              "command",
		`{"command": "a", "argv_base64": [""]}`: "argv_base64",
		`{"command": "a", "env": {"A=": "b"}}`:  "env",
		`{"command": "a", "timeout_ms": -1}`:    "timeout_ms",
		`{"pty": {"cols": 0, "rows": 24}}`:      "pty",
	} {
		var start wire.Start
		if err := json.Unmarshal([]byte(frame), &start); err != nil {
			t.Fatal(err)
		}
		_, _, err := startedJob(start)
		if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v, want a refusal that names %s", frame, err, field)
		}
	}
}

func FuzzExec(f *testing.F) {
	f.Add([]byte(`{"command":["a","b"],"env":{"A":"b"},"env_json":"{\"C\":\"d\"}","cwd":"/","timeout_ms":1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var body wire.Exec
		if json.Unmarshal(text, &body) != nil {
			return
		}
		if _, _, err := planJob(body); !slices.Contains([]syscall.Errno{0, syscall.EINVAL, syscall.EFBIG, syscall.E2BIG}, fs.Errno(err)) {
			t.Errorf("the caller is not blamed for %v", err)
		}
	})
}
