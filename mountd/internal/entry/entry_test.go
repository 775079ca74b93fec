package entry

import (
	"errors"
	"os"
	"testing"

	. "harness/mountd/internal/entry/entrytest"
)

func TestNothingIsBelowALink(t *testing.T) {
	root := Open(t, Tree{"/folder/file": Text("x"), "/link": Link("folder")}.Write(t))
	for path, want := range map[string]bool{"/": true, "/folder/file": true, "/link": true, "/link/file": false, "/folder/file/x": false, "/none/x": false} {
		if e, err := Find(t.Context(), root, path); err != nil || e.Exists() != want {
			t.Errorf("%s: exists is %v, %v", path, e.Exists(), err)
		}
	}
}

func TestHolesAreNotRead(t *testing.T) {
	const size = 1 << 36
	dir := t.TempDir()
	for name, at := range map[string]int64{"a": size / 2, "like-a": size / 2, "b": size / 4} {
		file, err := os.Create(dir + "/" + name)
		Must(t, err)
		_, err = file.WriteAt([]byte("data"), at)
		Must(t, errors.Join(err, file.Truncate(size), file.Close()))
	}
	root := Disk(t, dir).Root()
	find := func(name string) Entry {
		e, err := Find(t.Context(), root, name)
		Must(t, err)
		return e
	}
	pieces := 0
	Must(t, find("a").Pieces(t.Context(), func(piece []byte, off int64) error {
		if pieces++; off != size/2 || string(piece[:4]) != "data" {
			t.Fatalf("read a piece at %d", off)
		}
		return nil
	}))
	if pieces != 1 {
		t.Errorf("read %d pieces", pieces)
	}
	for name, want := range map[string]bool{"like-a": true, "b": false} {
		if same, err := SameContent(t.Context(), find("a"), find(name)); same != want || err != nil {
			t.Errorf("%s: same is %v, %v", name, same, err)
		}
	}
}
