package cas

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func onlyFile(t tester, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s matches %v: %v", pattern, paths, err)
	}
	return paths[0]
}

// flipAfter flips a bit in the file, skip bytes after where it holds marker.
func flipAfter(t tester, path string, marker []byte, skip int) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	at := bytes.Index(content, marker)
	if at < 0 {
		t.Fatalf("%s does not hold %x", path, marker)
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt([]byte{content[at+skip] ^ 0x10}, int64(at+skip))
	must(t, errors.Join(err, f.Close()))
}

func findDamage(t *testing.T, s *Store) []Damage {
	t.Helper()
	damage, err := s.Check(t.Context())
	must(t, err)
	return damage
}

func TestDamagedChunkIsNamedAndHealed(t *testing.T) {
	dir := t.TempDir()
	s, content := openStore(t, dir), noise(1, 30*ChunkSize)
	id, root := keepBytes(t, s, "a", content)
	change(t, s, func(tx *Tx) { tx.SetState("b", nil, []Root{root}) })
	const offset = 17 * ChunkSize
	chunk, stats := content[offset:][:ChunkSize], s.Stats()
	hash := Hash(sha256.Sum256(chunk))
	flipAfter(t, onlyFile(t, filepath.Join(dir, packFolder, "*")), chunk, 100)

	p := make([]byte, ChunkSize)
	_, err := s.OpenTree(root).ReadAt(p, offset)
	if wantKind(t, err, syscall.EIO); !strings.Contains(err.Error(), hash.String()) || !bytes.Equal(p, make([]byte, ChunkSize)) {
		t.Fatalf("%q does not name the chunk, or its bytes were handed out", err)
	}
	_, err = s.ReadChunk(hash)
	wantKind(t, err, syscall.EIO)
	want := []Damage{{id, "a", "disk", offset, hash}, {Hash{}, "b", "", offset, hash}}
	if got := findDamage(t, s); !slices.Equal(got, want) || !strings.Contains(got[0].String(), id.String()) {
		t.Fatalf("check found %v, want %v", got, want)
	}
	collect(t, s)

	// Even a write that changes nothing heals what is known to be damaged.
	change(t, s, func(tx *Tx) {
		_, err := tx.WriteTree(root, root.Size, bytes.NewReader(content), []Extent{{offset, ChunkSize}})
		must(t, err)
	})
	must(t, s.Close())
	s = openStore(t, dir)
	wantContent(t, s, root, content)
	if wantSound(t, s); s.Stats() != stats {
		t.Fatalf("healing turned %+v into %+v", stats, s.Stats())
	}
}

func TestAnyFlippedBitIsHarmlessOrFoundAndHealed(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	content := make([]byte, 20*ChunkSize)
	_, _ = textPages(1).ReadAt(content[ChunkSize:], 0)
	copy(content, noise(1, ChunkSize))
	_, root := keepBytes(t, s, "a", content)
	rapid.Check(t, func(t *rapid.T) {
		paths, err := filepath.Glob(filepath.Join(dir, packFolder, "*"))
		must(t, err)
		path := rapid.SampledFrom(paths).Draw(t, "pack")
		stored, err := os.ReadFile(path)
		must(t, err)
		stored[rapid.IntRange(0, len(stored)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		must(t, os.WriteFile(path, stored, 0o600))
		s.nodes = nodeCache{}
		if rapid.Bool().Draw(t, "look") {
			got, readErr := readTree(s, root)
			damage, err := s.Check(t.Context())
			if err != nil || !bytes.HasPrefix(content, got) || (readErr != nil) != (len(damage) > 0) {
				t.Fatalf("reading gave wrong bytes or %v, and check %v, %v", readErr, damage, err)
			}
		}
		keepBytes(t, s, "a", content)
		wantSound(t, s)
		collect(t, s)
		wantContent(t, s, root, content)
	})
}

func TestGCDeletesNothingUnderADamagedNode(t *testing.T) {
	dir := t.TempDir()
	s, content := openStore(t, dir), noise(1, 30*ChunkSize)
	id, root := keepBytes(t, s, "a", content)
	first := sha256.Sum256(content[:ChunkSize])
	flipAfter(t, onlyFile(t, filepath.Join(dir, packFolder, "*")), first[:], 0)
	freed, err := s.GC(t.Context())
	if wantKind(t, err, syscall.EIO); freed != 0 || !strings.Contains(err.Error(), id.String()) {
		t.Fatalf("GC freed %d, or %q does not name the commit", freed, err)
	}
	measure(t, s)
	change(t, s, func(tx *Tx) {
		_, err := tx.WriteTree(root, root.Size, bytes.NewReader(content), []Extent{{0, ChunkSize}})
		wantKind(t, err, syscall.EIO)
		_, err = tx.WriteTree(root, root.Size, bytes.NewReader(content), []Extent{{0, 8 * ChunkSize}})
		must(t, err)
	})
	wantSound(t, s)
	collect(t, s)
}

func TestLostPackIsFoundAndHealed(t *testing.T) {
	for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 5000) }} {
		dir := t.TempDir()
		s, content := openStore(t, dir), noise(1, 30*ChunkSize)
		_, root := keepBytes(t, s, "a", content)
		must(t, s.Close())
		path := onlyFile(t, filepath.Join(dir, packFolder, "*"))
		must(t, lose(path))
		wantRefusal(t, dir, path)
		if losses := repair(t, dir).Losses; len(losses) != 1 || losses[0].Root != root {
			t.Fatalf("the repair reports %+v", losses)
		}
		s = openStore(t, dir)
		if len(findDamage(t, s)) == 0 {
			t.Fatal("check missed a lost pack")
		}
		keepBytes(t, s, "b", content)
		collect(t, s)
		wantSound(t, s)
		wantContent(t, s, root, content)
	}
}

// Badger would report the keys in a damaged block as absent, and GC would then
// take their trees for garbage.
func TestDamagedIndexStopsGC(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	keepBytes(t, s, "a", noise(1, 300*ChunkSize))
	change(t, s, func(tx *Tx) { tx.SetState("a", []byte("a mark in the table"), nil) })
	must(t, s.Close())
	s = openStore(t, dir)
	flipAfter(t, onlyFile(t, filepath.Join(dir, indexFolder, "*.sst")), []byte("a mark in the table"), 0)
	_, err := s.Check(t.Context())
	wantKind(t, err, syscall.EIO)
	freed, err := s.GC(t.Context())
	if wantKind(t, err, syscall.EIO); freed != 0 {
		t.Fatalf("GC freed %d bytes by a damaged index", freed)
	}
}

func TestDamagedIndexIsNamedAtOpen(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	keepBytes(t, s, "a", noise(1, 50*ChunkSize))
	must(t, s.Close())
	path := onlyFile(t, filepath.Join(dir, indexFolder, "*.sst"))
	table, err := os.ReadFile(path)
	must(t, err)
	for at := range table {
		flipAfter(t, path, nil, at)
		_, err := Open(dir)
		if wantKind(t, err, syscall.EIO); !strings.Contains(err.Error(), path) {
			t.Fatalf("with byte %d flipped, %q does not name the file", at, err)
		}
		flipAfter(t, path, nil, at)
	}
	wantSound(t, openStore(t, dir))
}
