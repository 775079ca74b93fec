package index

import (
	"os"
	"testing"

	badger "github.com/dgraph-io/badger/v4"
)

// A Badger that renamed its variable would leave ours unused, without a word.
func TestBadgerSyncsItsManifestThroughUs(t *testing.T) {
	ours, calls := syncManifest, 0
	defer func() { syncManifest = ours }()
	syncManifest = func(manifest *os.File) error {
		calls++
		return ours(manifest)
	}
	db, err := badger.Open(badger.DefaultOptions(t.TempDir()).WithLogger(nil).WithValueLogFileSize(1 << 20))
	if err == nil {
		err = db.Update(func(txn *badger.Txn) error { return txn.Set([]byte("key"), nil) })
	}
	if err == nil {
		err = db.Close()
	}
	if err != nil || calls == 0 {
		t.Fatalf("a flush made %d calls: %v", calls, err)
	}
}
