//go:build agents

package main

import (
	"path/filepath"
	"testing"
)

// TestAgents runs each maker's own program in a real guest, against a scripted model.
func TestAgents(t *testing.T) {
	t.Setenv("HARNESS_TEST_SLOW", "10")
	dir, err := filepath.Abs("../../testdata/agents")
	must(t, err)
	for _, agent := range []string{"claude-code", "codex", "opencode", "gemini", "kimi"} {
		t.Run(agent, func(t *testing.T) { newSite(t).runScript(t, filepath.Join(dir, "turns.sh"), agent) })
	}
	t.Run("installs", func(t *testing.T) { newSite(t).runScript(t, filepath.Join(dir, "installs.sh"), "box") })
}
