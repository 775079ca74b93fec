package qemu

import (
	"math"
	"testing"
)

func TestAddressesOutsideRAMAreRefused(t *testing.T) {
	const gib, refused = 1 << 30, -1
	for _, c := range []struct{ address, length, size, offset int64 }{
		{0, 1, gib, 0},
		{gib - 1, 1, gib, gib - 1},
		{gib - 1, 2, gib, refused},
		{-1, 1, gib, refused},
		{0, 0, gib, refused},
		{gapEnd, 1, gib, refused},
		{gapStart - 1, 2, 8 * gib, refused},
		{gapStart, 1, 8 * gib, refused},
		{gapEnd, 1, 8 * gib, gapStart},
		{9*gib - 1, 1, 8 * gib, 8*gib - 1},
		{9 * gib, 1, 8 * gib, refused},
		{math.MaxInt64, 4096, 8 * gib, refused},
	} {
		if offset, ok := ramOffset(c.address, c.length, c.size); ok != (c.offset != refused) || ok && offset != c.offset {
			t.Errorf("%+v: got %d, %v", c, offset, ok)
		}
	}
}
