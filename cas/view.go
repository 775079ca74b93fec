package cas

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/cas/internal/overlay"
)

const overlaySuffix = ".overlay"

// A View is a writable disk: a tree under numbered overlays, of which the
// newest takes the writes and the others are sealed.
type View struct {
	store *Store
	dir   string
	size  int64

	// filesMu keeps the overlays open for Sync and WriteSealed, which are slow
	// and must not hold up reads, writes or Seal. It is taken before mu.
	filesMu sync.RWMutex

	mu      sync.RWMutex
	closed  bool
	layers  layers
	numbers []uint64 // of layers.overlays
	active  uint64   // its file is made by the first write
}

// OpenView opens base under the overlays in dir that are numbered first or
// higher, and deletes the older ones. The caller records base and first in its
// repo's state. A folder serves one view at a time.
func (s *Store) OpenView(base Root, dir string, first uint64) (*View, error) {
	if err := errors.Join(base.validate(), durable.MkdirAll(dir)); err != nil {
		return nil, err
	}
	numbers, err := overlayNumbers(dir)
	if err != nil {
		return nil, err
	}
	v := &View{store: s, dir: dir, size: base.Size, active: first, layers: layers{base: s.OpenTree(base)}}
	for _, number := range numbers {
		if number < first {
			err = os.Remove(v.path(number))
		} else {
			err = v.push(number)
		}
		if err != nil {
			return nil, errors.Join(err, v.Close())
		}
	}
	return v, nil
}

func overlayNumbers(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	var numbers []uint64
	for _, entry := range entries {
		digits, isOverlay := strings.CutSuffix(entry.Name(), overlaySuffix)
		if number, err := strconv.ParseUint(digits, 10, 64); isOverlay && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (v *View) path(number uint64) string {
	return filepath.Join(v.dir, fmt.Sprint(number, overlaySuffix))
}

func (v *View) push(number uint64) error {
	o, err := overlay.Open(v.path(number), v.size, v.store.syncFile, &v.store.freezer)
	if err != nil {
		return err
	}
	v.layers.overlays, v.numbers, v.active = append(v.layers.overlays, o), append(v.numbers, number), number
	return nil
}

// below counts the overlays whose number is less than limit.
func (v *View) below(limit uint64) int {
	n, _ := slices.BinarySearch(v.numbers, limit)
	return n
}

// Size returns the length of the disk, which never changes.
func (v *View) Size() int64 { return v.size }

// dirty returns the bytes that the overlays hold, zeroed blocks included.
func (v *View) dirty() int64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var blocks int64
	for _, o := range v.layers.overlays {
		blocks += o.Present()
	}
	return blocks * ChunkSize
}

// Sync makes every write that has returned survive a crash.
func (v *View) Sync() error {
	v.filesMu.RLock()
	defer v.filesMu.RUnlock()
	v.mu.RLock()
	overlays, closed := v.layers.overlays, v.closed
	v.mu.RUnlock()
	if closed {
		return fault.Closed("disk")
	}
	return v.sync(overlays)
}

func (v *View) sync(overlays []*overlay.Overlay) error {
	for _, o := range overlays {
		err := o.Sync()
		// The map of writes that were admitted may draw on the reserve.
		if errors.Is(err, syscall.ENOSPC) && v.store.guard.Ensure(0) == nil {
			err = o.Sync()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close syncs. It may be called more than once.
func (v *View) Close() error {
	v.filesMu.Lock()
	defer v.filesMu.Unlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil
	}
	v.closed = true
	err := v.sync(v.layers.overlays)
	for _, o := range v.layers.overlays {
		err = errors.Join(err, o.Close())
	}
	return errors.Join(err, v.layers.base.Close())
}

// Seal sends later writes to a new overlay, and returns its number. It touches
// no file.
func (v *View) Seal() (next uint64, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return 0, fault.Closed("disk")
	}
	v.active++
	return v.active, nil
}

// WriteSealed stores the disk as it was at the last Seal, while reads and
// writes go on. It changes nothing in the view.
func (v *View) WriteSealed(tx *Tx) (Root, error) {
	return v.writeSealed(tx, func(_ layers, edits []edit) ([]edit, error) { return edits, nil })
}

func (v *View) writeSealed(tx *Tx, revise func(sealed layers, edits []edit) ([]edit, error)) (Root, error) {
	v.filesMu.RLock()
	defer v.filesMu.RUnlock()
	v.mu.RLock()
	sealed, closed := layers{v.layers.base, v.layers.overlays[:v.below(v.active)]}, v.closed
	v.mu.RUnlock()
	if closed {
		return Root{}, fault.Closed("disk")
	}
	var edits []edit
	for run := range overlay.Runs(sealed.overlays) {
		start := run.First * ChunkSize
		edits = append(edits, edit{Extent{start, min(run.Count*ChunkSize, v.size-start)}, run.State == overlay.Zero})
	}
	edits, err := revise(sealed, edits)
	if err != nil {
		return Root{}, err
	}
	return tx.writeTree(sealed.base.Root(), v.size, sealed, edits)
}

// Rebase puts base in the place of the old base and of the overlays below
// first, and deletes those. The caller has recorded base and first durably.
func (v *View) Rebase(base Root, first uint64) error {
	v.filesMu.Lock()
	defer v.filesMu.Unlock()
	old, err := v.swapBase(base, first)
	if err != nil {
		return err
	}
	for _, o := range old.overlays {
		err = errors.Join(err, o.Remove())
	}
	return errors.Join(err, old.base.Close())
}

func (v *View) swapBase(base Root, first uint64) (old layers, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.closed:
		return old, fault.Closed("disk")
	case base.Size != v.size:
		return old, fault.Errorf(syscall.EINVAL, "a disk of %d bytes cannot take a base of %d", v.size, base.Size)
	case first > v.active:
		return old, fault.Errorf(syscall.EINVAL, "overlay %d has not been sealed", v.active)
	}
	if err := base.validate(); err != nil {
		return old, err
	}
	n := v.below(first)
	old = layers{v.layers.base, v.layers.overlays[:n]}
	v.layers = layers{v.store.OpenTree(base), slices.Clone(v.layers.overlays[n:])}
	v.numbers = slices.Delete(v.numbers, 0, n)
	return old, nil
}
