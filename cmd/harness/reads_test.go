//go:build kvm

package main

import (
	"os"
	"path/filepath"
	"testing"
)

// TestScriptsOnKVM runs the script that would pass under emulation whatever the daemon did.
func TestScriptsOnKVM(t *testing.T) {
	t.Run("reads", func(t *testing.T) {
		script, err := filepath.Abs("../../testdata/kvm/reads.sh")
		must(t, err)
		s, counts := newSite(t), filepath.Join(t.TempDir(), "counts")
		s.env = append(s.env, "COUNTS="+counts)
		s.runScript(t, script, "reads")
		counted, err := os.ReadFile(counts)
		must(t, err)
		t.Logf("\n%s", counted)
	})
}
