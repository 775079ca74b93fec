package cas

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func TestAFrozenStoreIsCopiedAsItWas(t *testing.T) {
	s, to := openStore(t, t.TempDir()), t.TempDir()
	keepBytes(t, s, "a", noise(1, 30*ChunkSize))
	want := reposOf(t, s)
	must(t, s.Freeze(t.Context(), t.TempDir(), func() ([]string, error) { return nil, nil }, func(ctx context.Context, f *Frozen) error {
		change(t, s, func(tx *Tx) { tx.DeleteRepo("a") })
		keepBytes(t, s, "later", noise(2, 30*ChunkSize))
		files, err := f.Files(ctx, t.TempDir())
		for name, path := range files {
			command(t, "install", "-D", path, filepath.Join(to, name))
		}
		return err
	}))
	wantRepos(t, to, want)
}

func TestAFrozenOverlayIsCopiedAsItWas(t *testing.T) {
	const size = 200 * ChunkSize
	s, dir := openStore(t, t.TempDir()), t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		from, to := filepath.Join(dir, "from"), filepath.Join(dir, "to")
		must(t, errors.Join(os.RemoveAll(from), os.RemoveAll(to), os.Mkdir(to, 0o700)))
		v, err := s.OpenView(Empty(size), from, 0)
		must(t, err)
		defer v.Close()
		scribble := func() []byte {
			for range rapid.IntRange(1, 6).Draw(t, "writes") {
				off := rapid.IntRange(0, size-1).Draw(t, "offset") * 997 % size
				data := noise(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, size-off).Draw(t, "length"))
				if rapid.Bool().Draw(t, "zero") {
					err = v.Zero(int64(off), int64(len(data)))
				} else {
					_, err = v.WriteAt(data, int64(off))
				}
				must(t, err)
			}
			must(t, v.Sync())
			return readView(t, v)
		}
		want := scribble()
		var later []byte
		must(t, s.Freeze(context.Background(), dir, func() ([]string, error) { return []string{v.path(0)}, nil }, func(ctx context.Context, f *Frozen) error {
			later = scribble()
			file, err := os.Create(filepath.Join(to, filepath.Base(v.path(0))))
			must(t, err)
			return errors.Join(f.CopyOverlay(ctx, v.path(0), file), file.Close())
		}))
		copied, err := s.OpenView(Empty(size), to, 0)
		must(t, err)
		defer copied.Close()
		if !bytes.Equal(readView(t, copied), want) || !bytes.Equal(readView(t, v), later) {
			t.Fatal("the copy has later writes, or the view has lost them")
		}
	})
}
