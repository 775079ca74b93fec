//go:build firecracker

package backend

import "testing"

func TestRealFirecrackerBoots(t *testing.T) {
	c := realChooser(t)
	b, err := c.Backend(t.Context(), "firecracker")
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%+v", b.Platform())
	if best, err := c.Backend(t.Context(), ""); err != nil || best != b {
		t.Errorf("the default is %v, %v", best, err)
	}
	if restorer, err := c.For(t.Context(), b.Platform()); err != nil || restorer != b {
		t.Errorf("its own commits go to %v, %v", restorer, err)
	}
}

// Where Firecracker boots, the second choice must too.
func TestRealQEMUBootsOnKVM(t *testing.T) {
	c := realChooser(t)
	found, err := c.find(t.Context(), onKVM())
	if err == nil {
		err = c.try(t.Context(), found, false)
	}
	if err != nil {
		t.Fatal(err)
	}
}
