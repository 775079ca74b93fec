package link

// copyPiece is within what Go copies with vector moves on a CPU without AVX.
// Beyond it, unaligned data goes a byte at a time, which an emulator does
// several times more slowly.
const copyPiece = 2040

// copyBytes is copy, for a destination that does not lie after its source.
func copyBytes(to, from []byte) int {
	n := min(len(to), len(from))
	for at := 0; at < n; at += copyPiece {
		copy(to[at:], from[at:min(n, at+copyPiece)])
	}
	return n
}
