package cas

import (
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestUnknownFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, openStore(t, dir).Close())
	path := filepath.Join(dir, formatFile)
	must(t, os.WriteFile(path, []byte("harness store 3\n"), 0o600))
	_, err := Open(dir)
	if wantKind(t, err, syscall.ENOTSUP); !strings.Contains(err.Error(), "harness store 3") {
		t.Fatalf("%q does not name the format", err)
	}
	_, err = Repair(t.Context(), dir, RepairOptions{})
	wantKind(t, err, syscall.ENOTSUP)
	must(t, os.Remove(path))
	wantRefusal(t, dir, path)
}

func TestSecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	openStore(t, dir)
	_, err := Open(dir)
	wantKind(t, err, syscall.EBUSY)
}

func TestClosedStoreRefusesEverything(t *testing.T) {
	s := openStore(t, t.TempDir())
	id, root := keepBytes(t, s, "a", noise(1, 20*ChunkSize))
	must(t, s.Close())
	_, readErr := readTree(s, root)
	_, commitErr := s.Commit(id)
	_, reposErr := s.Repos()
	_, gcErr := s.GC(t.Context())
	_, writeErr := s.Begin().WriteTree(Empty(0), 1, repeated(1), []Extent{{0, 1}})
	for _, err := range []error{readErr, commitErr, reposErr, gcErr, writeErr} {
		wantKind(t, err, syscall.EBADF)
	}
}

// The encodings are spelled out here as docs/store.md gives them, because IDs
// and hashes must never change.
func TestEncodingsAreStable(t *testing.T) {
	s := openStore(t, t.TempDir())
	tx := s.Begin()
	defer tx.Close()
	chunk := sha256.Sum256(resized([]byte("x"), ChunkSize))
	top := sha256.Sum256([]byte("\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02" + string(chunk[:])))
	root := writeBytes(t, tx, append(make([]byte, ChunkSize), 'x'))
	if root != (Root{top, ChunkSize + 1, 8}) {
		t.Fatalf("the root is %v", root)
	}
	id, err := tx.PutCommit(Commit{Time: time.Unix(2, 3), Message: "m", Trees: map[string]Root{"d": root}, Meta: []byte("z")})
	record := "\x01" + string(make([]byte, 32)) + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x03" + "\x00\x00\x00\x01m" +
		"\x00\x00\x00\x01" + "\x00\x00\x00\x01d" + string(top[:]) + "\x00\x00\x00\x00\x00\x00\x10\x01" + "\x08" + "\x00\x00\x00\x01z"
	if err != nil || id != sha256.Sum256([]byte(record)) {
		t.Fatalf("the commit's ID is %s: %v", id, err)
	}
	var back Root
	text, err := json.Marshal(root)
	must(t, err)
	must(t, json.Unmarshal(text, &back))
	if back != root || string(text) != `{"hash":"`+root.Hash.String()+`","size":4097,"fanout":8}` {
		t.Fatalf("the root in JSON is %s", text)
	}
}
