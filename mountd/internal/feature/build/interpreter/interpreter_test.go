package interpreter_test

import (
	"os/exec"
	"testing"
)

// make test-clients runs the whole server. These parts need no Jupyter.
func TestThePartsThatNeedOnlyPython(t *testing.T) {
	if out, err := exec.CommandContext(t.Context(), "python3", "-B", "-m", "unittest", "testdata/parts.py").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
