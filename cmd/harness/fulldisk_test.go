//go:build fulldisk

package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestContainerOnAFullDisk(t *testing.T) {
	if name, _ := os.Hostname(); name != "emulated" {
		t.Fatal("this test can stall its host, so it runs only in an emulated one; use make test-full-disk")
	}
	script, err := filepath.Abs("../../testdata/fulldisk/container.sh")
	must(t, err)
	newSite(t).runScript(t, script, "box")
}
