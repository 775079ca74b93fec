package index

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"harness/cas/internal/space"
)

// Inspect promises what Badger will find, so the two must read a log alike.
func TestALogIsReadAsBadgerReadsIt(t *testing.T) {
	dir, scratch := t.TempDir(), t.TempDir()
	guard, err := space.Open(t.TempDir())
	must(t, err)
	defer guard.Close()
	db, err := Create(dir, guard)
	must(t, err)
	defer db.Close()
	for i := range 5 {
		changes := []Change{{Key: fmt.Append(nil, "k", i), Value: bytes.Repeat([]byte("v"), 40*i)}}
		must(t, db.Load(changes, Change{Key: []byte("last")}))
		must(t, db.Write(append(changes, Change{Key: fmt.Append(nil, "k", i-1), Delete: true})))
	}
	path := filepath.Join(Folder, "00001.mem")
	log, err := os.ReadFile(filepath.Join(dir, path))
	must(t, err)
	log = log[:len(bytes.TrimRight(log, "\x00"))+8]
	manifest, err := os.ReadFile(filepath.Join(dir, Folder, "MANIFEST"))
	must(t, err)
	rapid.Check(t, func(r *rapid.T) {
		damaged := bytes.Clone(log)
		damaged[logHeaderSize+rapid.IntRange(0, 1<<20).Draw(r, "at")*997%(len(log)-logHeaderSize)] ^= 1 << rapid.IntRange(0, 7).Draw(r, "bit")
		must(t, errors.Join(os.RemoveAll(scratch), os.MkdirAll(filepath.Join(scratch, Folder), 0o700),
			os.WriteFile(filepath.Join(scratch, path), damaged, 0o600), os.WriteFile(filepath.Join(scratch, Folder, "MANIFEST"), manifest, 0o600)))
		in, err := Inspect(scratch)
		must(t, err)
		opened, err := in.openBadger(guard)
		must(t, err)
		if must(t, opened.Close()); opened.version != in.reach {
			r.Fatalf("Badger read up to version %d, and the inspection to %d", opened.version, in.reach)
		}
	})
}

func FuzzReplayLog(f *testing.F) {
	f.Add(append(make([]byte, logHeaderSize), "\x40\x00\x09\x01\x00k12345678vsum."...))
	f.Fuzz(func(t *testing.T, data []byte) {
		replayLog(data, func(v versioned) {
			if len(v.Key) == 0 || !bytes.Contains(data, v.Value) {
				t.Fatalf("%+v is not in the log", v)
			}
		})
	})
}
