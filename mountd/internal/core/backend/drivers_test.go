package backend

import (
	"context"
	"slices"
	"testing"

	"harness/vmm"
)

// This is all that a new back end does to be found. It runs only when it is
// named, so that the other tests do not meet it.
func init() {
	vmm.Register(vmm.Driver{Name: "novel", Modes: []vmm.Mode{{Accel: vmm.Native, Title: "Novel", Rank: 99}}, ByName: true,
		Setting: "novel_program", Program: "novel", Missing: "novel is not installed",
		Open: func(_ context.Context, program, accel string) (vmm.Backend, error) {
			return madeUpBackend{platform: vmm.Platform{VMM: "novel", Accel: accel, Version: program}}, nil
		}})
}

func TestARegisteredBackendIsOffered(t *testing.T) {
	w := newWorld(t)
	if !slices.Contains(Names(), "novel") || !IsSetting("novel_program") {
		t.Errorf("the back ends are %s", Choices())
	}
	c := New(w.opts)
	_, err := c.Backend(t.Context(), "novel")
	wantError(t, err, "novel is not installed")

	program := w.put(t, "elsewhere", "")
	w.opts.Settings["novel_program"] = program
	b, err := c.Backend(t.Context(), "novel")
	if err != nil || b.Platform().Version != program {
		t.Fatalf("got %v, %v", b, err)
	}
	if restorer, err := c.For(t.Context(), b.Platform()); err != nil || restorer != b {
		t.Errorf("its captures go to %v, %v", restorer, err)
	}
}
