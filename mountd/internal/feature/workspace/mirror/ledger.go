package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/keyed"
)

// Ledgers are those of all the folders of one home.
type Ledgers struct {
	dir   string
	locks keyed.Semaphores // by a ledger's folder
}

// NewLedgers keeps them in dir, which is made when it is needed.
func NewLedgers(dir string) *Ledgers {
	return &Ledgers{dir: dir}
}

// A ledger is all that is remembered of one folder of the host. docs/workspaces.md
// has the layout.
type ledger struct {
	dir     string
	db      *bolt.DB
	objects objects
	unlock  func()
}

// The top-level buckets.
const (
	metaBucket     = "meta"
	familiesBucket = "families"
	undoBucket     = "undo"
	redoBucket     = "redo"
)

const (
	ledgerFormat = 1
	folderFile   = "folder" // holds the path of the host's folder
	dbFile       = "ledger.db"
)

func (all *Ledgers) dirOf(folder string) string {
	sum := sha256.Sum256([]byte(folder))
	return filepath.Join(all.dir, hex.EncodeToString(sum[:12]))
}

// open waits until nobody else has the folder's ledger.
func (all *Ledgers) open(ctx context.Context, folder string) (*ledger, error) {
	l := &ledger{dir: all.dirOf(folder)}
	l.objects.dir = filepath.Join(l.dir, "objects")
	var err error
	if l.unlock, err = all.locks.Take(ctx, l.dir); err != nil {
		return nil, err
	}
	if err := l.load(folder); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) load(folder string) error {
	if _, err := os.Stat(filepath.Join(l.dir, folderFile)); errors.Is(err, os.ErrNotExist) {
		if err := os.MkdirAll(l.objects.dir, 0o700); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(l.dir, folderFile), []byte(folder)); err != nil {
			return err
		}
	}
	err := l.guarded(func() (err error) {
		l.db, err = bolt.Open(filepath.Join(l.dir, dbFile), 0o600, nil)
		return l.damaged(err)
	})
	if err != nil {
		return err
	}
	format := 0
	if err := l.view(func(tx *bolt.Tx) error { return get(tx.Bucket([]byte(metaBucket)), "format", &format) }); err != nil || format == ledgerFormat {
		return err
	}
	if format != 0 {
		return fs.Errorf(syscall.ENOTSUP, "the ledger of %s has format %d, from a newer release; upgrade harness", folder, format)
	}
	return l.update(func(tx *bolt.Tx) error {
		for _, name := range []string{metaBucket, familiesBucket, undoBucket, redoBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return set(tx.Bucket([]byte(metaBucket)), "format", ledgerFormat)
	})
}

func (l *ledger) close() {
	if l.db != nil {
		_ = l.db.Close() // every transaction has synced
	}
	l.unlock()
}

func (l *ledger) view(read func(*bolt.Tx) error) error {
	return l.guarded(func() error { return l.db.View(read) })
}

func (l *ledger) update(change func(*bolt.Tx) error) error {
	return l.guarded(func() error { return l.db.Update(change) })
}

// guarded turns bbolt's panic at a damaged page into an error.
func (l *ledger) guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = l.damaged(fs.Errorf(syscall.EIO, "%v", cause))
		}
	}()
	return use()
}

func (l *ledger) damaged(err error) error {
	if err == nil || fs.Errno(err) != syscall.EIO {
		return err
	}
	return fs.Errorf(syscall.EIO, "%s cannot be read (%w); move it away, and the next sync takes each difference for a conflict",
		filepath.Join(l.dir, dbFile), err)
}

// get leaves value as it is if there is no such key, or no bucket.
func get(bucket *bolt.Bucket, key string, value any) error {
	if bucket == nil || key == "" {
		return nil
	}
	if stored := bucket.Get([]byte(key)); stored != nil {
		return decode(stored, value)
	}
	return nil
}

func decode(stored []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(stored)).Decode(value)
}

func set(bucket *bolt.Bucket, key string, value any) error {
	var stored bytes.Buffer
	if err := gob.NewEncoder(&stored).Encode(value); err != nil {
		return err
	}
	return bucket.Put([]byte(key), stored.Bytes())
}

// numbered returns a key that sorts as n does.
func numbered(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }
