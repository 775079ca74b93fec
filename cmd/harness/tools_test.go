//go:build slow

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestTools runs package managers and container engines in guests. That takes
// minutes under emulation, so it is left to make test-tools.
func TestTools(t *testing.T) {
	dir, err := filepath.Abs("../../testdata/tools")
	must(t, err)
	build := exec.Command("sh", filepath.Join(dir, "image.sh"))
	build.Stderr = t.Output()
	image, err := build.Output()
	must(t, err)
	t.Setenv("TOOLS_IMAGE", strings.TrimSpace(string(image)))
	for name, script := range map[string]string{"packages": "packages.sh", "docker": "containers.sh", "podman": "containers.sh"} {
		t.Run(name, func(t *testing.T) { newSite(t).runScript(t, filepath.Join(dir, script), name) })
	}
}
