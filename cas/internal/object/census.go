package object

import (
	"context"

	"harness/cas/internal/index"
)

// A Mark is what a pass over the store has learned of an object; zero at first.
type Mark uint32

// A Census lists the objects that were in the index at one time, with a mark
// for each, in 14 bytes a chunk, or 22 with its place. Objects whose hashes agree in their first
// 8 bytes share their marks.
type Census struct {
	levels [MaxLevel + 1]censusLevel
}

type censusLevel struct {
	prefixes column[uint64] // sorted
	lengths  column[uint16]
	marks    column[Mark]
	places   column[place] // of nodes, and of chunks if they are to be read
}

type place struct {
	pack, offset uint32
}

// Census lists the objects in a snapshot. It must be closed.
func (s *Store) Census(ctx context.Context, snapshot index.Snapshot, placeChunks bool) (*Census, error) {
	c := new(Census)
	err := scan(ctx, snapshot, func(key Key, at location) error {
		level := &c.levels[key.level()]
		level.prefixes.add(key.prefix())
		level.lengths.add(at.length)
		level.marks.add(0)
		if key.level() > 0 || placeChunks {
			level.places.add(place{at.pack, at.offset})
		}
		return nil
	})
	if err != nil {
		c.Close()
	}
	return c, err
}

// Close gives the memory back. No result of Marks may be used afterwards.
func (c *Census) Close() {
	for i := range c.levels {
		level := &c.levels[i]
		level.prefixes.free()
		level.lengths.free()
		level.marks.free()
		level.places.free()
	}
}

// ForgetMarkedChunks leaves them unlisted, and gives their memory back.
func (c *Census) ForgetMarkedChunks() {
	chunks, kept := &c.levels[0], 0
	for i, mark := range chunks.marks.items {
		if mark == 0 {
			chunks.prefixes.items[kept], chunks.lengths.items[kept] = chunks.prefixes.items[i], chunks.lengths.items[i]
			kept++
		}
	}
	chunks.prefixes.truncate(kept)
	chunks.lengths.truncate(kept)
	chunks.marks.truncate(kept)
	clear(chunks.marks.items)
	chunks.places.free()
}

// scan visits the index's objects, parents first.
func scan(ctx context.Context, snapshot index.Snapshot, visit func(Key, location) error) error {
	return snapshot.Scan([]byte{keyPrefix}, func(key, value []byte) error {
		if err := ctx.Err(); err != nil || len(key) != len(Key{}) || key[0] > MaxLevel {
			return err
		}
		return visit(Key(key), decodeLocation(value))
	})
}

// Marks returns the marks that stand for the object, to be read and set: none
// if it is not listed, and more than one if its hash starts like another's.
func (c *Census) Marks(key Key) []Mark {
	level, prefix := &c.levels[key.level()], key.prefix()
	prefixes := level.prefixes.items
	start, _ := search(prefixes, prefix)
	end := start
	for end < len(prefixes) && prefixes[end] == prefix {
		end++
	}
	return level.marks.items[start:end]
}

// ReadListed is Read for a pass over the whole store. It finds objects by the
// census where it can, and leaves the cache to those who gain from it.
func (s *Store) ReadListed(c *Census, id ID, buf *[ChunkSize]byte) ([]byte, error) {
	level := &c.levels[id.Level]
	if i, listed := search(level.prefixes.items, id.Key().prefix()); listed && i < len(level.places.items) {
		at := level.places.items[i]
		if content, ok := s.readAt(id, location{at.pack, at.offset, level.lengths.items[i]}, buf); ok {
			return content, nil
		}
	}
	content, _, err := s.readIndexed(id, buf)
	return content, err
}

// Bytes sums the stored bytes by mark.
func (c *Census) Bytes() map[Mark]int64 {
	sums := map[Mark]int64{}
	for _, level := range c.levels {
		for i, mark := range level.marks.items {
			sums[mark] += int64(level.lengths.items[i])
		}
	}
	return sums
}
