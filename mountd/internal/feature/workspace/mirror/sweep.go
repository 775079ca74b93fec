package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
)

// keptDays is how long a sync can be undone.
const keptDays = 30

// unusedKey is set in a family that no sandbox had at the last sweep.
const unusedKey = "unused"

// Sweep deletes what can no longer be undone, and the families that this sweep
// and the one before both find unused. It also cleans up after a sync that was killed.
func (all *Ledgers) Sweep(ctx context.Context, now time.Time, inUse map[string]bool) error {
	dirs, err := os.ReadDir(all.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, dir := range dirs {
		if folder, readErr := os.ReadFile(filepath.Join(all.dir, dir.Name(), folderFile)); readErr == nil {
			err = errors.Join(err, all.sweep(ctx, string(folder), now.AddDate(0, 0, -keptDays), inUse))
		}
	}
	return err
}

func (all *Ledgers) sweep(ctx context.Context, folder string, oldest time.Time, inUse map[string]bool) error {
	l, err := all.open(ctx, folder)
	if err != nil {
		return err
	}
	defer l.close()
	// A folder that cannot be opened now may be on a disk that comes back.
	if host, err := openHostFolder(folder); err == nil {
		defer host.close()
		if err := l.recover(ctx, host); err != nil {
			return err
		}
	}
	var needed bool
	err = l.update(func(tx *bolt.Tx) error {
		meta := tx.Bucket([]byte(metaBucket))
		var g guards
		err := errors.Join(get(meta, guardsKey, &g), sweepFamilies(tx, inUse), sweepReceipts(tx, undoBucket, oldest), sweepReceipts(tx, redoBucket, oldest))
		var pending receipt
		err = errors.Join(err, get(meta, pendingKey, &pending))
		_, gone := os.Lstat(folder)
		needed = pending.Time.After(oldest) || gone == nil && g.Armed
		for _, name := range []string{familiesBucket, undoBucket, redoBucket} {
			first, _ := tx.Bucket([]byte(name)).Cursor().First()
			needed = needed || first != nil
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case needed:
		// An object is stored a little before its receipt.
		return l.objects.sweep(oldest.AddDate(0, 0, -1))
	}
	return os.RemoveAll(l.dir)
}

func sweepFamilies(tx *bolt.Tx, inUse map[string]bool) error {
	all := tx.Bucket([]byte(familiesBucket))
	var names [][]byte
	err := all.ForEachBucket(func(name []byte) error {
		names = append(names, name)
		return nil
	})
	for _, name := range names {
		switch f := all.Bucket(name); {
		case inUse[string(name)]:
			err = errors.Join(err, f.Delete([]byte(unusedKey)))
		case f.Get([]byte(unusedKey)) == nil:
			err = errors.Join(err, set(f, unusedKey, true))
		default:
			err = errors.Join(err, all.DeleteBucket(name))
		}
	}
	return err
}

func sweepReceipts(tx *bolt.Tx, stack string, oldest time.Time) error {
	c := tx.Bucket([]byte(stack)).Cursor()
	for key, value := c.First(); key != nil; key, value = c.First() {
		var r struct{ Time time.Time }
		if err := decode(value, &r); err != nil || r.Time.After(oldest) {
			return err
		}
		if err := c.Delete(); err != nil {
			return err
		}
	}
	return nil
}
