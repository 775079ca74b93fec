package link

import "encoding/binary"

// Copy is copy, for a destination that does not overlap the end of its source.
// Without AVX, Go moves long unaligned data a byte at a time. An emulator runs
// these plain 64-bit moves ten times faster, and vector moves at half their speed.
func Copy(to, from []byte) int {
	const step = 64
	n, order := min(len(to), len(from)), binary.NativeEndian
	to, from = to[:n], from[:n]
	at := 0
	for ; at <= n-step; at += step {
		t, f := (*[step]byte)(to[at:]), (*[step]byte)(from[at:])
		order.PutUint64(t[0:], order.Uint64(f[0:]))
		order.PutUint64(t[8:], order.Uint64(f[8:]))
		order.PutUint64(t[16:], order.Uint64(f[16:]))
		order.PutUint64(t[24:], order.Uint64(f[24:]))
		order.PutUint64(t[32:], order.Uint64(f[32:]))
		order.PutUint64(t[40:], order.Uint64(f[40:]))
		order.PutUint64(t[48:], order.Uint64(f[48:]))
		order.PutUint64(t[56:], order.Uint64(f[56:]))
	}
	copy(to[at:], from[at:])
	return n
}
