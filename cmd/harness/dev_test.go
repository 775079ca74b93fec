//go:build dev

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestDev works on real projects in the image dev, which takes minutes to build.
func TestDev(t *testing.T) {
	dir, err := filepath.Abs("../../testdata/dev")
	must(t, err)
	t.Setenv("HARNESS_TEST_SLOW", fmt.Sprint(4*slowness()))
	fetch := exec.Command("bash", filepath.Join(dir, "fetch.sh"))
	fetch.Dir, fetch.Stderr = t.TempDir(), t.Output()
	must(t, fetch.Run())
	t.Setenv("PROJECTS", fetch.Dir)

	t.Run("container", func(t *testing.T) { newSite(t).runScript(t, filepath.Join(dir, "projects.sh"), "container") })
	t.Run("vm", func(t *testing.T) { newSite(t).runScript(t, filepath.Join(dir, "projects.sh"), "vm") })
}
