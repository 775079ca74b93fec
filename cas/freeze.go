package cas

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"harness/cas/internal/durable"
	"harness/cas/internal/index"
	"harness/cas/internal/object"
	"harness/cas/internal/overlay"
)

// A Frozen is a store and the overlays of its views as they were at one instant,
// to be copied while both are in use. The copy is as after a kill at that instant.
type Frozen struct {
	store    *Store
	snapshot index.Snapshot
	overlays map[string]*overlay.Frozen
}

// IsOverlay tells the files of a view by their names.
func IsOverlay(path string) bool { return strings.HasSuffix(path, overlaySuffix) }

// Freeze verifies the index, and calls instant while no transaction can commit.
// That returns the paths of the overlays to freeze. Then it calls use, during which
// only GC and Check wait. Blocks that views overwrite meanwhile are saved in scratch.
func (s *Store) Freeze(ctx context.Context, scratch string, instant func() (overlays []string, err error), use func(context.Context, *Frozen) error) error {
	return s.runPass(ctx, s.gcLock, func(ctx context.Context) error {
		if err := s.db.Verify(); err != nil {
			return err
		}
		s.historyMu.Lock()
		unlock := sync.OnceFunc(s.historyMu.Unlock)
		defer unlock()
		paths, err := instant()
		if err != nil {
			return err
		}
		overlays, thaw, err := s.freezer.Freeze(paths, scratch, func(n int64) error { return s.guard.Admit(scratch, n) })
		if err != nil {
			return err
		}
		defer thaw()
		return s.db.View(func(snapshot index.Snapshot) error {
			unlock()
			return use(ctx, &Frozen{s, snapshot, overlays})
		})
	})
}

// CopyOverlay writes one of the overlays to an empty file. It works once for each.
func (f *Frozen) CopyOverlay(ctx context.Context, path string, to *os.File) error {
	return f.overlays[path].CopyTo(ctx, to)
}

// SkipOverlay says that one will not be copied, so its blocks need no saving.
func (f *Frozen) SkipOverlay(path string) { f.overlays[path].Release() }

// Files returns the files of the frozen store: where each is now, by its path in
// a store's folder. All but the packs are made in scratch, an empty folder. A pack
// may still grow, and any copy of it from now on will do.
func (f *Frozen) Files(ctx context.Context, scratch string) (map[string]string, error) {
	history, err := f.snapshot.History()
	if err != nil {
		return nil, err
	}
	packDir := filepath.Join(f.store.dir, packFolder)
	packKeys := slices.DeleteFunc(slices.Clone(history), func(c index.Change) bool { return c.Key[0] != object.PackPrefix })
	if err := object.CheckPacks(packDir, packKeys); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(scratch); err != nil {
		return nil, err
	}
	// A copy that ran out of room would use up the reserve, and could not be closed.
	// Its compactions may double it for a while.
	if err := f.store.guard.Spare(scratch, 2*f.snapshot.Size()); err != nil {
		return nil, err
	}
	db, err := index.Create(scratch, f.store.guard)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(db.WriteAll(history), object.CopyIndex(ctx, f.snapshot, db), db.Close(), stampFormat(scratch)); err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, place := range []struct{ root, folder string }{{scratch, ""}, {scratch, indexFolder}, {f.store.dir, packFolder}} {
		entries, err := os.ReadDir(filepath.Join(place.root, place.folder))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := filepath.Join(place.folder, entry.Name()); !entry.IsDir() {
				files[name] = filepath.Join(place.root, name)
			}
		}
	}
	return files, nil
}
