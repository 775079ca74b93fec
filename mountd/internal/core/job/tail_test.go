package job

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

// The ring is larger than the pieces that Tail reads, and wraps in most rounds.
func TestTailGivesTheLastLinesThatAreKept(t *testing.T) {
	const limit = 150_000
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		o := blankOutput(filepath.Join(t.TempDir(), "stdout"), limit)
		printed := bytes.Repeat([]byte("x"), random.IntN([]int{3, 100, 3 * limit}[round%3]))
		for range min(len(printed), random.IntN(8)) {
			printed[random.IntN(len(printed))] = '\n'
		}
		for piece := range slices.Chunk(printed, 4096) {
			if _, err := o.add(piece); err != nil {
				t.Fatal(err)
			}
		}
		o.setFinished(true)
		lines := slices.Collect(bytes.Lines(printed[o.Dropped():]))
		for count := range len(lines) + 2 {
			r, err := o.Tail(count)
			if err != nil {
				t.Fatal(err)
			}
			want, got := bytes.Join(lines[max(0, len(lines)-count):], nil), make([]byte, limit)
			unread := r.Unread()
			if n, _ := r.Read(t.Context(), got); !bytes.Equal(got[:n], want) || unread != int64(n) {
				t.Fatalf("round %d: the last %d of %d lines have %d bytes, and %d were promised; want %d", round, count, len(lines), n, unread, len(want))
			}
			r.Close()
		}
	}
}
