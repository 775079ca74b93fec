package backend

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"harness/mountd/image"
	"harness/mountd/rig"
	"harness/vmm"
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

// realChooser boots real guests, and remembers nothing from earlier runs.
func realChooser(t *testing.T) *Chooser {
	c := New(Options{Home: t.TempDir(), Cache: image.Cache{Init: rig.Binary(t, "harness-guest")}})
	c.opts.Cache.Dir = t.TempDir()
	return c
}

func TestTrialOfAnEmulatedGuest(t *testing.T) {
	c := realChooser(t)
	found, err := c.find(t.Context(), emulated())
	if err != nil {
		t.Fatal(err)
	}
	if err := c.try(t.Context(), found, false); err != nil {
		t.Fatal(err)
	}
	if err := c.host.try(t.Context(), found.backend, time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no time to boot, got %v", err)
	}
	if left, _ := os.ReadDir(c.opts.Home); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
