package object

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestColumnKeepsItsItemsAsItGrows(t *testing.T) {
	var c column[uint64]
	defer c.free()
	for i := range uint64(10 * minMapped) {
		c.add(i * i)
	}
	for i, item := range c.items {
		if item != uint64(i*i) {
			t.Fatalf("item %d is %d", i, item)
		}
	}
	if len(c.items) != 10*minMapped || c.mapping == nil {
		t.Errorf("%d items, in a mapping of %d bytes", len(c.items), len(c.mapping))
	}
}

func TestSearchAgreesWithBinarySearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Drawn numbers cluster and repeat; the others are spread as hashes are.
		sorted := rapid.SliceOf(rapid.Uint64()).Draw(t, "clustered")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range rapid.IntRange(0, 2000).Draw(t, "spread") {
			sorted = append(sorted, random.Uint64())
		}
		slices.Sort(sorted)
		for _, near := range append(sorted, 0) {
			for _, want := range []uint64{near - 1, near, near + 1} {
				i, found := search(sorted, want)
				if wantI, wantFound := slices.BinarySearch(sorted, want); i != wantI || found != wantFound {
					t.Fatalf("%d: got %d, %v; want %d, %v", want, i, found, wantI, wantFound)
				}
			}
		}
	})
}
