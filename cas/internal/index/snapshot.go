package index

import badger "github.com/dgraph-io/badger/v4"

// A Snapshot is the database as it was between two writes.
type Snapshot struct {
	db      *DB
	txn     *badger.Txn
	version uint64
}

// View calls read with a snapshot, which is good until read returns.
func (d *DB) View(read func(Snapshot) error) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	d.writeMu.Lock()
	d.snapshots++
	version := d.version
	txn := d.db.NewTransactionAt(version, false)
	d.writeMu.Unlock()
	defer func() {
		txn.Discard()
		d.writeMu.Lock()
		d.snapshots--
		d.writeMu.Unlock()
	}()
	return read(Snapshot{d, txn, version})
}

// Size returns about how many bytes the index takes now.
func (s Snapshot) Size() int64 { return s.db.tableBytes() }

// Scan visits the keys that start with prefix, in order and with the prefix
// cut off. The slices are good until visit returns.
func (s Snapshot) Scan(prefix []byte, visit func(key, value []byte) error) error {
	for from := prefix; ; s.db.trim() {
		var err error
		if from, err = s.scanPart(prefix, from, visit); from == nil {
			return err
		}
	}
}

// scanPart returns the key to go on from, if any. An iterator keeps the tables
// that a compaction has replaced, which trim cannot reach, so none lives long.
func (s Snapshot) scanPart(prefix, from []byte, visit func(key, value []byte) error) (next []byte, err error) {
	it := s.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	var keys int
	for it.Seek(from); it.Valid(); it.Next() {
		item := it.Item()
		if keys++; keys > keysPerTrim {
			return item.KeyCopy(nil), nil
		}
		if err := item.Value(func(value []byte) error { return visit(item.Key()[len(prefix):], value) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
