package mcp

import (
	"maps"
	"slices"
	"testing"

	"harness/mountd"
	"harness/mountd/wire"
)

// The agent chooses a sandbox's shape, ttl and labels. Every other key is left out, a new one too.
func TestCreateTakesOnlyTheKeysThatAreAnAgents(t *testing.T) {
	offered := slices.Sorted(maps.Keys(schemaOf[createInput]().Properties))
	if want := []string{"capabilities", "cpus", "disk", "image", "labels", "memory", "name", "ttl", "user"}; !slices.Equal(offered, want) {
		t.Fatalf("create takes %v, want %v", offered, want)
	}
	for _, name := range offered {
		if name == "labels" {
			name = "label"
		}
		if name != "name" && !slices.ContainsFunc(mountd.Keys(), func(key wire.Key) bool { return key.Name == name && key.Create && key.Limited }) {
			t.Errorf("%s is no key that a limited caller may give", name)
		}
	}
}
