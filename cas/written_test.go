package cas

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

// failsAt gives pages up to an offset, and then an error.
type failsAt struct {
	pages
	end int64
}

func (f failsAt) ReadAt(p []byte, off int64) (int, error) {
	if off >= f.end {
		return 0, errors.New("the source failed")
	}
	return f.pages.ReadAt(p, off)
}

func TestChunksMetTwiceInOneTransactionSurviveGC(t *testing.T) {
	const size = minRemembered * ChunkSize
	src := randomPages(0)
	for name, first := range map[string]io.ReaderAt{"after a write": src, "after a failed one": failsAt{src, size - 1<<20}} {
		t.Run(name, func(t *testing.T) {
			s := openStore(t, t.TempDir())
			tx := s.Begin()
			defer tx.Close()
			_, err := tx.WriteTree(Empty(size), size, first, []Extent{{0, size}})
			if _, fails := first.(failsAt); fails != (err != nil) {
				t.Fatalf("the first write gave %v", err)
			}
			collect(t, s)
			root, err := tx.WriteTree(Root{Size: size, Fanout: 4}, size, src, []Extent{{0, size}})
			must(t, err)
			_, err = keepTree(tx, "a", Hash{}, root)
			must(t, err)
			tx.Close()
			collect(t, s)

			got, want := make([]byte, size), make([]byte, size)
			_, _ = src.ReadAt(want, 0)
			tree := s.OpenTree(root)
			defer tree.Close()
			_, err = tree.ReadAt(got, 0)
			if err != nil || !bytes.Equal(got, want) || s.Stats().Chunks != minRemembered {
				t.Errorf("reading gave %v, and the store has %d chunks", err, s.Stats().Chunks)
			}
		})
	}
}
