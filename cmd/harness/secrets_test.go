//go:build slow

package main

import (
	"os"
	"path/filepath"
	"testing"
)

// TestToolsWithSecrets runs real clients of HTTP and gRPC against a secret's host.
func TestToolsWithSecrets(t *testing.T) {
	script, err := filepath.Abs("../../testdata/tools/secrets.sh")
	must(t, err)
	for name, backend := range map[string]string{"vm": "", "container": "container"} {
		t.Run(name, func(t *testing.T) {
			if backend != "" && os.Getuid() != 0 {
				t.Skip("a container needs root")
			}
			t.Setenv("BACKEND", backend)
			newSite(t).runScript(t, script, name)
		})
	}
}
