package index

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"harness/cas/internal/space"
)

func TestATornLoadLeavesItsFirstChangesAndSaysSo(t *testing.T) {
	const sector = 512
	dir := t.TempDir()
	guard, err := space.Open(t.TempDir())
	must(t, err)
	defer guard.Close()
	db, err := Create(dir, guard)
	must(t, err)
	defer db.Close()
	last := []byte("last")
	must(t, db.Write([]Change{{Key: last, Value: []byte("before")}}))
	random := rand.New(rand.NewPCG(3, 4))
	var changes []Change
	for _, n := range random.Perm(LoadSize) {
		changes = append(changes, Change{Key: fmt.Appendf(nil, "key %d", n), Value: []byte("value")})
	}
	must(t, db.Load(changes, Change{Key: last, Value: []byte("after")}))

	logs, err := filepath.Glob(filepath.Join(dir, Folder, "*.mem"))
	must(t, err)
	log, err := os.ReadFile(logs[0])
	must(t, err)
	written := len(bytes.TrimRight(log, "\x00"))
	for _, lost := range []int{sector, sector + random.IntN(written-sector), written - 1, written} {
		crashed, torn := t.TempDir(), bytes.Clone(log)
		must(t, os.CopyFS(filepath.Join(crashed, Folder), os.DirFS(filepath.Join(dir, Folder))))
		clear(torn[lost : lost+sector])
		must(t, os.WriteFile(filepath.Join(crashed, Folder, filepath.Base(logs[0])), torn, 0o600))
		after, err := Create(crashed, guard)
		must(t, err)
		kept := 0
		for i, change := range changes {
			_, found, err := after.Get(change.Key, nil)
			if err != nil || found && kept < i {
				t.Fatalf("change %d was kept and change %d lost: %v", i, kept, err)
			} else if found {
				kept++
			}
		}
		want := ""
		if lost == written {
			want = "after"
		}
		if value, found, err := after.Get(last, nil); !found || string(value) != want || kept == 0 || want != "" && kept < len(changes) {
			t.Errorf("with byte %d of %d lost, %d changes were kept and the last is %q: %v", lost, written, kept, value, err)
		}
		must(t, after.Close())
	}
}
