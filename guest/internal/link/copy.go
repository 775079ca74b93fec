package link

import (
	"encoding/binary"

	"golang.org/x/sys/cpu"
)

// Copy is copy, for a destination that does not overlap the end of its source.
func Copy(to, from []byte) int {
	if cpu.X86.HasAVX {
		return copy(to, from)
	}
	return copyWords(to, from)
}

// Without AVX, Go moves long unaligned data a byte at a time. An emulator runs
// copyWords' plain 64-bit moves ten times faster, and vector moves at half their speed.
func copyWords(to, from []byte) int {
	const step = 64
	n, order := min(len(to), len(from)), binary.NativeEndian
	to, from = to[:n], from[:n]
	at := 0
	for ; at <= n-step; at += step {
		t, f := (*[step]byte)(to[at:]), (*[step]byte)(from[at:])
		// All loads come first, as the two pages may evict each other from the emulator's TLB.
		a, b, c, d := order.Uint64(f[0:]), order.Uint64(f[8:]), order.Uint64(f[16:]), order.Uint64(f[24:])
		e, g, h, i := order.Uint64(f[32:]), order.Uint64(f[40:]), order.Uint64(f[48:]), order.Uint64(f[56:])
		order.PutUint64(t[0:], a)
		order.PutUint64(t[8:], b)
		order.PutUint64(t[16:], c)
		order.PutUint64(t[24:], d)
		order.PutUint64(t[32:], e)
		order.PutUint64(t[40:], g)
		order.PutUint64(t[48:], h)
		order.PutUint64(t[56:], i)
	}
	copy(to[at:], from[at:])
	return n
}
