package cas

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// tester is what testing.TB and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantKind(t tester, err error, kind syscall.Errno) {
	t.Helper()
	if got, _ := errors.AsType[syscall.Errno](err); got != kind {
		t.Fatalf("got error %v, want one of kind %q", err, kind)
	}
}

func openStore(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// noise does not compress, and differs by seed.
func noise(seed uint64, size int) []byte {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b)
	return b
}

func writeBytes(t tester, tx *Tx, content []byte) Root {
	t.Helper()
	size := int64(len(content))
	root, err := tx.WriteTree(Empty(0), size, bytes.NewReader(content), []Extent{{0, size}})
	must(t, err)
	return root
}

// keepTree commits root as the tree "disk" of a commit that repo keeps.
func keepTree(tx *Tx, repo string, parent Hash, root Root) (Hash, error) {
	id, err := tx.PutCommit(Commit{Parent: parent, Time: time.Unix(1, 0), Trees: map[string]Root{"disk": root}})
	if err != nil {
		return id, err
	}
	tx.Keep(repo, id)
	return id, tx.Commit()
}

func keepBytes(t tester, s *Store, repo string, content []byte) (Hash, Root) {
	t.Helper()
	tx := s.Begin()
	defer tx.Close()
	root := writeBytes(t, tx, content)
	id, err := keepTree(tx, repo, Hash{}, root)
	must(t, err)
	return id, root
}

func change(t tester, s *Store, apply func(*Tx)) {
	t.Helper()
	tx := s.Begin()
	defer tx.Close()
	apply(tx)
	must(t, tx.Commit())
}

func readTree(s *Store, root Root) ([]byte, error) {
	tree := s.OpenTree(root)
	content, err := io.ReadAll(io.NewSectionReader(tree, 0, root.Size))
	return content, errors.Join(err, tree.Close())
}

func wantContent(t tester, s *Store, root Root, want []byte) {
	t.Helper()
	got, err := readTree(s, root)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("tree %v does not hold the %d bytes that were written", root, len(want))
	}
}

func collect(t tester, s *Store) int64 {
	t.Helper()
	freed, err := s.GC(context.Background())
	must(t, err)
	return freed
}

func wantSound(t tester, s *Store) {
	t.Helper()
	damage, err := s.Check(context.Background())
	if err != nil || len(damage) > 0 {
		t.Fatalf("check found %v, error %v", damage, err)
	}
}

// diskUse is what du would say of a folder without subfolders.
func diskUse(t tester, dir string) (total int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		var stat syscall.Stat_t
		if syscall.Stat(filepath.Join(dir, entry.Name()), &stat) == nil {
			total += stat.Blocks * 512
		}
	}
	return total
}
