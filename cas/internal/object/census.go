package object

import (
	"context"
	"slices"

	"harness/cas/internal/index"
)

// A Mark is what a pass over the store has learned of an object; zero at first.
type Mark uint32

// A Census lists the objects that were in the index at one time, with a mark
// for each, in 14 bytes a chunk. Objects whose hashes agree in their first
// 8 bytes share their marks.
type Census struct {
	levels [MaxLevel + 1]censusLevel
}

type censusLevel struct {
	prefixes []uint64 // sorted
	lengths  []uint16
	marks    []Mark
	places   []place // of nodes only
}

type place struct {
	pack, offset uint32
}

// Census lists the objects in a snapshot.
func (s *Store) Census(ctx context.Context, snapshot index.Snapshot) (*Census, error) {
	c := new(Census)
	chunks := max(s.Totals().Chunks, 0)
	c.levels[0] = censusLevel{prefixes: make([]uint64, 0, chunks), lengths: make([]uint16, 0, chunks)}
	err := scan(ctx, snapshot, func(key Key, at location) error {
		level := &c.levels[key.level()]
		level.prefixes = append(level.prefixes, key.prefix())
		level.lengths = append(level.lengths, at.length)
		if key.level() > 0 {
			level.places = append(level.places, place{at.pack, at.offset})
		}
		return nil
	})
	for i := range c.levels {
		c.levels[i].marks = make([]Mark, len(c.levels[i].prefixes))
	}
	return c, err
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
	start, _ := slices.BinarySearch(level.prefixes, prefix)
	end := start
	for end < len(level.prefixes) && level.prefixes[end] == prefix {
		end++
	}
	return level.marks[start:end]
}

// ReadListed is Read for a pass over the whole store. It finds nodes by the
// census, and leaves the cache to those who gain from it.
func (s *Store) ReadListed(c *Census, id ID, buf *[ChunkSize]byte) ([]byte, error) {
	if level := &c.levels[id.Level]; id.Level > 0 {
		if i, listed := slices.BinarySearch(level.prefixes, id.Key().prefix()); listed {
			if content, ok := s.readAt(id, location{level.places[i].pack, level.places[i].offset, level.lengths[i]}, buf); ok {
				return content, nil
			}
		}
	}
	content, _, err := s.readIndexed(id, buf)
	return content, err
}

// Bytes sums the stored bytes by mark.
func (c *Census) Bytes() map[Mark]int64 {
	sums := map[Mark]int64{}
	for _, level := range c.levels {
		for i, mark := range level.marks {
			sums[mark] += int64(level.lengths[i])
		}
	}
	return sums
}
