package sandbox_test

import (
	"context"
	"slices"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/machine"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm"
)

// A provider notes which back ends it was asked to fetch.
type provider struct {
	machine.Backends
	asked []string
}

func (p *provider) Provide(_ context.Context, name string) { p.asked = append(p.asked, name) }
func (p *provider) FirstAdvice(vmm.Platform) string        { return "" }

func TestEveryWayToCreateMayFetchItsBackEnd(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		p := &provider{Backends: w.Host.Backends}
		w.Host.Backends = p
		w.Create("plain")

		name, shape := w.VMM.Platform().VMM, coretest.Shape()
		shape.Image = "plain@HEAD"
		w.Must(errOf(w.Host.Create(sandbox.Order{Name: "copy", Shape: shape, Backend: name})))

		w.Must(w.Host.CreateLater("later"))
		w.Must(w.Get("later").Resume(t.Context()))
		if want := []string{"", name, ""}; !slices.Equal(p.asked, want) {
			t.Errorf("it asked for %q, want %q", p.asked, want)
		}
	})
}
