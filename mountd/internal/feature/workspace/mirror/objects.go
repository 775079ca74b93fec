package mirror

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
)

// Objects are contents by their SHA-256: what syncs replaced, and the texts that
// later merges may start from.
type objects struct{ dir string }

func (o objects) path(v version) string { return filepath.Join(o.dir, hex.EncodeToString(v.Sum[:])) }

func (o objects) source(v version) source {
	return func(context.Context) (fs.Handle, error) {
		file, err := os.Open(o.path(v))
		if err != nil {
			return nil, err
		}
		return fs.ReadHandle(file), nil
	}
}

// has reads the object, so that a damaged one is stored again.
func (o objects) has(ctx context.Context, v version) bool {
	return o.source(v).verified(ctx, v, nil) == nil
}

// store is durable when it returns.
func (o objects) store(ctx context.Context, v version, from source, room *room) error {
	return atomicfile.Fill(o.path(v), 0o600, func(file *os.File) error { return rationedFile{file, room}.fill(ctx, v, from) })
}

// stash is store for a small text that may be lost. It does not wait for the disk,
// and passes over a file with a zero in it, which may be mostly holes.
func (o objects) stash(ctx context.Context, v version, from source, room *room) error {
	if o.has(ctx, v) {
		return os.Chtimes(o.path(v), time.Time{}, time.Now())
	}
	content, err := from.bytes(ctx, v)
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return err
	}
	// It is not truncated first, as another worker may be writing the same.
	file, err := os.OpenFile(o.path(v), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = rationedFile{file, room}.WriteAt(content, 0)
	return errors.Join(err, file.Truncate(v.Size), file.Close())
}

// sweep deletes the objects that were last stored before a time.
func (o objects) sweep(oldest time.Time) error {
	entries, err := os.ReadDir(o.dir)
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(oldest) {
			err = errors.Join(err, os.Remove(filepath.Join(o.dir, entry.Name())))
		}
	}
	return err
}
