package cas

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// drawChunk draws from few enough chunks that they repeat, of every stored form.
func drawChunk(t *rapid.T) []byte {
	seed := rapid.Uint64Range(0, 40).Draw(t, "chunk")
	switch seed % 3 {
	case 0:
		return make([]byte, ChunkSize)
	case 1:
		return bytes.Repeat(noise(seed, 64), ChunkSize/64)
	}
	return noise(seed, ChunkSize)
}

func resized(content []byte, size int) []byte {
	out := make([]byte, size)
	copy(out, content)
	return out
}

// drawEdit resizes and changes content.
func drawEdit(t *rapid.T, old []byte) (content []byte, changed []Extent) {
	size := len(old)
	if rapid.Bool().Draw(t, "resize") {
		size = max(0, rapid.IntRange(0, 150).Draw(t, "chunks")*ChunkSize-rapid.SampledFrom([]int{0, 0, 1, 2000, 4095}).Draw(t, "short"))
	}
	content = resized(old, size)
	for off := 0; ; {
		off += rapid.IntRange(0, 60).Draw(t, "gap") * ChunkSize
		if off >= size {
			return content, changed
		}
		end := min(size, off+rapid.IntRange(1, 70).Draw(t, "run")*ChunkSize)
		changed = append(changed, Extent{int64(off), int64(end - off)})
		for ; off < end; off += ChunkSize {
			copy(content[off:], drawChunk(t))
		}
	}
}

func modelChunks(content []byte) (chunks []Chunk) {
	for off := 0; off < len(content); off += ChunkSize {
		if chunk := resized(content[off:], ChunkSize); !bytes.Equal(chunk, make([]byte, ChunkSize)) {
			chunks = append(chunks, Chunk{int64(off), sha256.Sum256(chunk)})
		}
	}
	return chunks
}

func modelDiff(a, b []byte) (extents []Extent) {
	size := max(len(a), len(b))
	a, b = resized(a, size), resized(b, size)
	for off := 0; off < size; off += ChunkSize {
		end := min(off+ChunkSize, size)
		switch last := len(extents) - 1; {
		case bytes.Equal(a[off:end], b[off:end]):
		case last >= 0 && extents[last].end() == int64(off):
			extents[last].Length += int64(end - off)
		default:
			extents = append(extents, Extent{int64(off), int64(end - off)})
		}
	}
	return extents
}

func wantDiff(t tester, s *Store, a, b Root, want []Extent) {
	t.Helper()
	var got []Extent
	for extent, err := range s.Diff(a, b) {
		must(t, err)
		got = append(got, extent)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("diff is %v, want %v", got, want)
	}
}

func wantReadAt(t *rapid.T, r io.ReaderAt, content []byte) {
	off := rapid.IntRange(0, len(content)+10).Draw(t, "offset")
	p := noise(0, rapid.IntRange(1, 5*ChunkSize).Draw(t, "length"))
	want := content[min(off, len(content)):min(off+len(p), len(content))]
	n, err := r.ReadAt(p, int64(off))
	if !bytes.Equal(p[:n], want) || (n < len(p)) != errors.Is(err, io.EOF) || n == len(p) && err != nil {
		t.Fatalf("reading %d bytes at %d gave %d and %v, or the wrong ones", len(p), off, n, err)
	}
}

func wantChunks(t *rapid.T, tree *Tree, content []byte) {
	from := rapid.Int64Range(-1, tree.Size()).Draw(t, "from")
	var got []Chunk
	for chunk, err := range tree.Chunks(from) {
		must(t, err)
		stored, err := tree.store.ReadChunk(chunk.Hash)
		if err != nil || sha256.Sum256(stored) != chunk.Hash {
			t.Fatalf("chunk %s does not hash to its name: %v", chunk.Hash, err)
		}
		got = append(got, chunk)
	}
	if want := slices.DeleteFunc(modelChunks(content), func(c Chunk) bool { return c.Offset < from }); !slices.Equal(got, want) {
		t.Fatalf("chunks are %v, want %v", got, want)
	}
}

func TestTreesMatchModel(t *testing.T) {
	s := openStore(t, t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		tx := s.Begin()
		defer tx.Close()
		empty := Root{Fanout: rapid.SampledFrom([]int{2, 4, 8, 64}).Draw(t, "fanout")}
		base, old := empty, []byte(nil)
		for range 5 {
			content, changed := drawEdit(t, old)
			size := int64(len(content))
			root, err := tx.WriteTree(base, size, bytes.NewReader(content), changed)
			must(t, err)
			afresh, err := tx.WriteTree(empty, size, bytes.NewReader(content), []Extent{{0, size}})
			if err != nil || afresh != root {
				t.Fatalf("the same content has the roots %v and %v: %v", root, afresh, err)
			}
			wantContent(t, s, root, content)
			wantContent(t, s, base, old)
			wantDiff(t, s, base, root, modelDiff(old, content))
			wantDiff(t, s, writeBytes(t, tx, content), base, modelDiff(old, content))
			tree := s.OpenTree(root)
			wantReadAt(t, tree, content)
			wantChunks(t, tree, content)
			must(t, tree.Close())
			base, old = root, content
		}
	})
}

func TestZerosAndRepeatsAreNotStored(t *testing.T) {
	s := openStore(t, t.TempDir())
	if _, root := keepBytes(t, s, "a", make([]byte, 1<<20)); root != Empty(1<<20) || s.Stats() != (Stats{}) {
		t.Fatalf("zeros have the root %v and left %+v", root, s.Stats())
	}
	keepBytes(t, s, "a", bytes.Repeat(noise(1, ChunkSize), 4096))
	if stats := s.Stats(); stats.Chunks != 1 || stats.Stored != ChunkSize+4*int64(nodeHeader+8*hashSize) {
		t.Fatalf("one chunk under four levels of nodes left %+v", stats)
	}
}

type repeated byte

func (r repeated) ReadAt(p []byte, _ int64) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(r)}, len(p))), nil
}

func TestHugeTreeCostsWhatChanged(t *testing.T) {
	s := openStore(t, t.TempDir())
	tx := s.Begin()
	defer tx.Close()
	changed := []Extent{{0, ChunkSize}, {maxTreeSize - ChunkSize, ChunkSize}}
	root, err := tx.WriteTree(Empty(maxTreeSize), maxTreeSize, repeated(7), changed)
	must(t, err)
	wantDiff(t, s, Empty(0), root, changed)
	for range s.Diff(Empty(0), root) {
		break
	}
}

func TestWriteTreeRefusesBadInput(t *testing.T) {
	s := openStore(t, t.TempDir())
	tx := s.Begin()
	const size = 4 * ChunkSize
	for _, changed := range [][]Extent{
		{{1, ChunkSize}}, {{0, 100}}, {{-ChunkSize, ChunkSize}}, {{0, -ChunkSize}}, {{size, ChunkSize}},
		{{ChunkSize, 1<<63 - ChunkSize}}, {{ChunkSize, ChunkSize}, {0, ChunkSize}}, {{0, 2 * ChunkSize}, {ChunkSize, ChunkSize}},
	} {
		_, err := tx.WriteTree(Empty(0), size, repeated(1), changed)
		wantKind(t, err, syscall.EINVAL)
	}
	for _, root := range []Root{Empty(-1), Empty(1 << 62), {Hash{1}, 1, 0}, {Hash{1}, 1, 1}, {Hash{1}, 1, 3}, {Hash{1}, 1, 128}} {
		_, err := tx.WriteTree(root, size, nil, nil)
		wantKind(t, err, syscall.EINVAL)
		_, err = s.OpenTree(root).ReadAt(make([]byte, 1), 0)
		wantKind(t, err, syscall.EINVAL)
	}
	_, err := tx.WriteTree(Root{Hash{1}, size, 8}, size, nil, nil)
	wantKind(t, err, syscall.ENOENT)
	_, err = tx.WriteTree(Empty(0), size, bytes.NewReader(noise(1, size-1)), []Extent{{0, size}})
	wantKind(t, err, syscall.EIO)
	if s.Stats() != (Stats{}) {
		t.Fatalf("refused writes left %+v", s.Stats())
	}
	tx.Close()
	_, err = tx.WriteTree(Empty(0), 0, nil, nil)
	wantKind(t, err, syscall.EBADF)
}
