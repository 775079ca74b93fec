package object

import (
	"context"
	"encoding/binary"

	"harness/cas/internal/index"
)

const totalsKey = "t"

// Totals counts what is stored.
type Totals struct {
	Chunks, Bytes int64
}

func (t Totals) plus(u Totals) Totals  { return Totals{t.Chunks + u.Chunks, t.Bytes + u.Bytes} }
func (t Totals) minus(u Totals) Totals { return Totals{t.Chunks - u.Chunks, t.Bytes - u.Bytes} }

// weight is what an object at that location adds to the totals.
func weight(key Key, at location) Totals {
	if at.exists() && key.level() == 0 {
		return Totals{Chunks: 1, Bytes: int64(at.length)}
	}
	return Totals{Bytes: int64(at.length)}
}

func (t Totals) change() index.Change { return index.Change{Key: []byte(totalsKey), Value: t.encode()} }

func (t Totals) encode() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(t.Chunks)), uint64(t.Bytes))
}

func decodeTotals(b []byte) Totals {
	if len(b) != 16 {
		return Totals{}
	}
	return Totals{int64(binary.BigEndian.Uint64(b)), int64(binary.BigEndian.Uint64(b[8:]))}
}

// readTotals counts the objects if a crash has cut a load short.
func (s *Store) readTotals() (totals Totals, err error) {
	value, found, err := s.db.Get([]byte(totalsKey), nil)
	if !found || len(value) > 0 {
		return decodeTotals(value), err
	}
	err = s.scanNow(context.Background(), func(key Key, at location) error {
		totals = totals.plus(weight(key, at))
		return nil
	})
	return totals, err
}

// writeIndex keeps the stored totals in step with the entries.
func (s *Store) writeIndex(changes []index.Change, growth Totals) error {
	indexed := s.indexed.plus(growth)
	if err := s.db.Write(append(changes, indexed.change())); err != nil {
		return err
	}
	s.setIndexed(indexed)
	return nil
}

func (s *Store) setIndexed(indexed Totals) {
	s.indexed = indexed
	s.guard.SetObjects(indexed.Chunks)
}
