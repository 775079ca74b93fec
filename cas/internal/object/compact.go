package object

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"harness/cas/internal/index"
)

const (
	// A pack is rewritten once one part in wasteRatio of it is dead.
	wasteRatio = 20

	// Each restart and each GC leaves a short pack. They are merged when many.
	shortPack     = 1 << 20
	maxShortPacks = 16

	// One scan of the index finds about this many objects to move.
	objectsPerRound = 1 << 18
)

type packUse struct {
	id         uint32
	size, live int64
	objects    int
}

// Compact gives the space of deleted objects back to the filesystem, and says
// how much that was. It needs room for one pack at a time. When thorough, it
// rewrites a pack for any gain at all. It must not run beside Delete or itself.
func (s *Store) Compact(ctx context.Context, thorough bool) (freed int64, err error) {
	victims, err := s.wastefulPacks(ctx, thorough)
	for err == nil && len(victims) > 0 {
		n, objects := 0, 0
		for ; n < len(victims) && objects < objectsPerRound; n++ {
			objects += victims[n].objects
		}
		var gain int64
		gain, err = s.rewrite(ctx, victims[:n], objects)
		freed, victims = freed+gain, victims[n:]
	}
	return freed, err
}

// wastefulPacks lists the packs to rewrite, the cheapest first.
func (s *Store) wastefulPacks(ctx context.Context, thorough bool) ([]packUse, error) {
	// After this, all that lives in a pack below limit is in the index.
	s.addMu.Lock()
	limit := s.packs.Finish()
	s.addMu.Unlock()
	if err := s.Flush(nil); err != nil {
		return nil, err
	}
	sizes, err := s.packs.Sizes()
	if err != nil {
		return nil, err
	}
	uses, short := map[uint32]*packUse{}, 0
	for id, size := range sizes {
		if id < limit {
			uses[id] = &packUse{id: id, size: size}
		}
		if size < shortPack {
			short++
		}
	}
	err = s.scanNow(ctx, func(_ Key, at location) error {
		if use := uses[at.pack]; use != nil {
			use.live += labelSize + int64(at.length)
			use.objects++
		}
		return nil
	})
	var victims []packUse
	for _, use := range uses {
		waste := use.size - use.live
		if waste*wasteRatio >= use.size || thorough && waste > 0 || use.size < shortPack && short > maxShortPacks {
			victims = append(victims, *use)
		}
	}
	slices.SortFunc(victims, func(a, b packUse) int { return cmp.Or(cmp.Compare(a.live, b.live), cmp.Compare(a.id, b.id)) })
	return victims, err
}

func (s *Store) scanNow(ctx context.Context, visit func(Key, location) error) error {
	return s.db.View(func(snapshot index.Snapshot) error { return scan(ctx, snapshot, visit) })
}

func (s *Store) rewrite(ctx context.Context, victims []packUse, objects int) (freed int64, err error) {
	residents := make(map[uint32][]record, len(victims))
	for _, victim := range victims {
		residents[victim.id] = make([]record, 0, victim.objects)
	}
	// A repair is either in the scan, or later than the epoch.
	seen := s.currentEpoch()
	if err := s.Flush(nil); err != nil {
		return 0, err
	}
	if objects > 0 {
		err := s.scanNow(ctx, func(key Key, at location) error {
			if records, isVictim := residents[at.pack]; isVictim {
				residents[at.pack] = append(records, record{key, at.length, at})
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	for _, victim := range victims {
		if err := ctx.Err(); err != nil {
			return freed, err
		}
		if err := s.move(residents[victim.id], seen); err != nil {
			return freed, err
		}
		// The pack goes last: a crash before this line leaves only a spare copy.
		if err := s.removePack(victim.id); err != nil {
			return freed, err
		}
		freed += victim.size - victim.live
	}
	return freed, nil
}

// move copies objects to the active pack as they are, in the order that they
// had, and makes their new locations durable.
func (s *Store) move(records []record, seen epoch) error {
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.seen.offset, b.seen.offset) })
	b := s.NewBatch()
	defer b.Release()
	b.moving, b.epoch = true, seen
	for _, r := range records {
		start := len(b.data)
		b.data = b.data[:start+labelSize+int(r.length)]
		// What lies past the end of a truncated pack is damaged here as it was there.
		if _, err := s.packs.ReadAt(b.data[start+labelSize:], r.seen.pack, r.seen.offset); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := b.record(r.key, start, r.seen); err != nil {
			return err
		}
	}
	if err := b.Write(); err != nil {
		return err
	}
	return s.Flush(nil)
}
