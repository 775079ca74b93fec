package object

import (
	"encoding/binary"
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

func TestACensusForgetsOnlyTheMarkedChunks(t *testing.T) {
	var c Census
	defer c.Close()
	keyOf := func(i int) (key Key) {
		binary.BigEndian.PutUint64(key[1:], uint64(i)<<40)
		key[0] = MaxLevel
		return key
	}
	const chunks = 4 * minMapped
	for i := range chunks {
		c.levels[0].prefixes.add(keyOf(i).prefix())
		c.levels[0].lengths.add(1)
		c.levels[0].marks.add(Mark(i % 3))
	}
	c.ForgetMarkedChunks()
	for i := range chunks {
		if marks, unmarked := c.Marks(keyOf(i)), i%3 == 0; unmarked != slices.Equal(marks, []Mark{0}) || !unmarked && len(marks) > 0 {
			t.Fatalf("chunk %d has the marks %v", i, marks)
		}
	}
}
