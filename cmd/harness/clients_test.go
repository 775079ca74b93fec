package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"harness/mountd/rig"
)

var slowClients = flag.Bool("slow-clients", false, "run the clients' slow.sh too")

// TestClients runs other people's clients, from their makers' packages.
// testdata/clients/lib.bash says what a script may rely on.
func TestClients(t *testing.T) {
	patterns := []string{"test.sh"}
	if *slowClients {
		patterns = append(patterns, "slow.sh")
	}
	for _, pattern := range patterns {
		scripts, err := filepath.Glob("../../testdata/clients/*/" + pattern)
		must(t, err)
		for _, script := range scripts {
			name := filepath.Base(filepath.Dir(script)) + "/" + strings.TrimSuffix(pattern, ".sh")
			t.Run(name, func(t *testing.T) { runClient(t, script) })
		}
	}
}

var packagesLine = regexp.MustCompile(`(?m)^# packages:(.*)$`)

// runClient runs a script, and so its daemon, in a network namespace that has only
// loopback. A client that calls its maker's service by default reaches nothing.
func runClient(t *testing.T, script string) {
	rig.Binary(t, "harness") // with -short, this skips
	if os.Getuid() != 0 {
		t.Skip("a network namespace in which the daemon can mount needs root")
	}
	script, err := filepath.Abs(script)
	must(t, err)
	text, err := os.ReadFile(script)
	must(t, err)
	s, installed := newSite(t), t.TempDir()
	for _, line := range packagesLine.FindAllSubmatch(text, -1) {
		for name := range strings.FieldsSeq(string(line[1])) {
			install := exec.CommandContext(t.Context(), "sh", "../../.ci/packages", name)
			install.Stderr = t.Output()
			dir, err := install.Output()
			must(t, err)
			must(t, os.Symlink(strings.TrimSpace(string(dir)), filepath.Join(installed, name)))
		}
	}
	s.env = append(s.env, "PACKAGES="+installed, "HERE="+filepath.Dir(script))
	s.runShell(t, "box", `exec unshare --net bash -c '. "$E2E/lib.bash"; . "$E2E/../clients/lib.bash"; . "$1"' bash "$1"`, script)
}
