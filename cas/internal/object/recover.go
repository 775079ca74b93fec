package object

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"syscall"

	"harness/cas/internal/index"
	"harness/cas/internal/pack"
)

// Reindex enters every object that the packs hold, garbage too, in an index that
// has none. An object is entered under the hash of what is there, so never wrongly.
func Reindex(ctx context.Context, db *index.DB, packs *pack.Set) error {
	sizes, err := packs.Sizes()
	if err != nil {
		return err
	}
	var entries []entry
	load := func() error {
		changes, _ := changesOf(childrenFirst(entries))
		entries = entries[:0]
		return db.Load(changes, index.Change{Key: []byte(totalsKey)}) // Open then counts.
	}
	data := make([]byte, pack.MaxSize)
	for _, id := range slices.Sorted(maps.Keys(sizes)) {
		content := data[:min(sizes[id], pack.MaxSize)]
		if err := errors.Join(ctx.Err(), readAround(packs, id, content)); err != nil {
			return err
		}
		for key, at := range parsePack(content) {
			at.pack = id
			if entries = append(entries, entry{key: key, at: at}); len(entries) == index.LoadSize {
				if err := load(); err != nil {
					return err
				}
			}
		}
	}
	return load()
}

// readAround leaves zeros for the blocks that the disk cannot read.
func readAround(packs *pack.Set, id uint32, content []byte) error {
	if _, err := packs.ReadAt(content, id, 0); !errors.Is(err, syscall.EIO) {
		return err
	}
	clear(content)
	for off := 0; off < len(content); off += ChunkSize {
		if _, err := packs.ReadAt(content[off:min(off+ChunkSize, len(content))], id, uint32(off)); err != nil && !errors.Is(err, syscall.EIO) && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// parsePack yields the objects that match their labels. After damage it looks for
// the next that does, and offers what lay between, whose label may be all that is wrong.
func parsePack(data []byte) iter.Seq2[Key, location] {
	return func(yield func(Key, location) bool) {
		scratch := new([ChunkSize]byte)
		offer := func(start, end int) bool {
			length := end - start - labelSize
			if length <= 0 || length > ChunkSize {
				return true
			}
			key, ok := identify(data[start+labelSize:end], scratch)
			return !ok || yield(key, location{offset: uint32(start + labelSize), length: uint16(length)})
		}
		parsed := 0
		for off := 0; off+labelSize < len(data); off++ {
			label := binary.BigEndian.Uint64(data[off:])
			at := location{offset: uint32(off + labelSize), length: uint16(label)}
			end := off + labelSize + int(at.length)
			if !at.exists() || at.length > ChunkSize || end > len(data) {
				continue
			}
			if key, ok := identify(data[at.offset:end], scratch); ok && key.tag() == tag(label>>16) {
				if !offer(parsed, off) || !yield(key, at) {
					return
				}
				parsed, off = end, end-1
			}
		}
		offer(parsed, len(data))
	}
}

// identify returns the key of the object that is stored as these bytes. A node
// starts with its level, which no S2 block of a chunk does.
func identify(stored []byte, scratch *[ChunkSize]byte) (key Key, ok bool) {
	switch level := stored[0]; {
	case len(stored) == ChunkSize:
		return ID{Hash: sha256.Sum256(stored)}.Key(), true
	case decompress(scratch, stored):
		return ID{Hash: sha256.Sum256(scratch[:])}.Key(), true
	case level > 0 && level <= MaxLevel && len(stored)%sha256.Size == 9: // its level, its bitmap and hashes
		return ID{level, sha256.Sum256(stored)}.Key(), true
	}
	return Key{}, false
}

// MarkLost enters objects as stored and damaged, as they are when their pack is
// gone. Storing the same content again heals them.
func (s *Store) MarkLost(ids []ID) error {
	s.flushLock.take()
	defer s.flushLock.release()
	nowhere := location{length: 1} // no pack has the number 0
	for batch := range slices.Chunk(ids, index.BatchSize) {
		entries := make([]entry, len(batch))
		for i, id := range batch {
			entries[i] = entry{id.Key(), nowhere, weight(id.Key(), nowhere)}
		}
		if err := s.writeIndex(changesOf(entries)); err != nil {
			return err
		}
	}
	return nil
}

// CopyIndex enters the objects of a snapshot in an index that has none.
func CopyIndex(ctx context.Context, from index.Snapshot, to *index.DB) error {
	var totals Totals
	var changes []index.Change
	err := scan(ctx, from, func(key Key, at location) error {
		totals = totals.plus(weight(key, at))
		if changes = append(changes, index.Change{Key: key.indexed(), Value: at.encode()}); len(changes) < index.LoadSize {
			return nil
		}
		full := changes
		changes = nil
		return to.Load(full, totals.change())
	})
	if err != nil {
		return err
	}
	return to.Load(changes, totals.change())
}
