package index

import badger "github.com/dgraph-io/badger/v4"

// A Snapshot is the database as it was between two writes.
type Snapshot struct {
	db  *DB
	txn *badger.Txn
}

// View calls read with a snapshot, which is good until read returns.
func (d *DB) View(read func(Snapshot) error) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	d.writeMu.Lock()
	d.snapshots++
	txn := d.db.NewTransactionAt(d.version, false)
	d.writeMu.Unlock()
	defer func() {
		txn.Discard()
		d.writeMu.Lock()
		d.snapshots--
		d.writeMu.Unlock()
	}()
	return read(Snapshot{d, txn})
}

// Scan visits the keys that start with prefix, in order and with the prefix
// cut off. The slices are good until visit returns.
func (s Snapshot) Scan(prefix []byte, visit func(key, value []byte) error) error {
	it := s.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	var keys int
	for it.Rewind(); it.Valid(); it.Next() {
		if keys++; keys%keysPerTrim == 0 {
			s.db.trim()
		}
		item := it.Item()
		err := item.Value(func(value []byte) error { return visit(item.Key()[len(prefix):], value) })
		if err != nil {
			return err
		}
	}
	return nil
}
