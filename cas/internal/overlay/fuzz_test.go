package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Whatever its header and map hold, an overlay is refused or stays within its disk.
func FuzzOpen(f *testing.F) {
	const blocks = blocksPerSector + 3
	f.Add([]byte{}, []byte{0b10_01_00_11, 0xff})
	f.Add([]byte("h"), append(make([]byte, sectorSize), 0xff, 0xff))
	f.Add([]byte("other"), []byte{})
	path := filepath.Join(f.TempDir(), "overlay")
	noSync := func(*os.File) error { return nil }
	f.Fuzz(func(t *testing.T, header, blockMap []byte) {
		o, err := Open(path, blocks*BlockSize, noSync, new(Freezer))
		if err != nil {
			t.Fatal(err)
		}
		_, headerErr := o.file.WriteAt(header, 0)
		_, mapErr := o.file.WriteAt(blockMap, mapStart)
		reopened, openErr := Open(path, blocks*BlockSize, noSync, new(Freezer))
		if err := errors.Join(headerErr, mapErr, o.Remove()); err != nil {
			t.Fatal(err)
		}
		if openErr != nil {
			return
		}
		var present int64
		for run := range Runs([]*Overlay{reopened}) {
			if present += run.Count; run.First+run.Count > blocks || run.State != Data && run.State != Zero {
				t.Errorf("the map has the run %+v", run)
			}
		}
		if err := reopened.Close(); err != nil || present != reopened.Present() {
			t.Fatalf("the runs have %d blocks of %d: %v", present, reopened.Present(), err)
		}
	})
}
