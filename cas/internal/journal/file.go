package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"harness/cas/internal/durable"
)

const (
	// A damaged record takes no more than this of a new journal with it.
	partChanges = 64
	partBytes   = 16 << 10

	// A journal is worth replacing once it has doubled, and grown by this much.
	minGrowth = 1 << 20
)

// Read takes a file that is missing, or that the disk cannot read, for empty.
func Read(path string, likely ID) (Contents, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
		return Contents{}, err
	}
	return Parse(data, likely), nil
}

// Replace atomically and durably makes a journal that starts with these changes.
func Replace(path string, id ID, version uint64, changes []Change) error {
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	parts := Batches(changes, partChanges, partBytes)
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = draft.Write(Record{version, i < len(parts)-1, parts[i]}.encode(id))
	}
	if err := errors.Join(err, durable.SyncData(draft), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}

// A Writer appends to a whole journal. It is for one goroutine at a time.
type Writer struct {
	file     *os.File
	id       ID
	syncFile durable.SyncFunc
	size     int64
	base     int64
}

// OpenWriter is told how many bytes the journal would have if it were replaced.
func OpenWriter(path string, id ID, base int64, syncFile durable.SyncFunc) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Writer{file, id, syncFile, info.Size(), base}, nil
}

// Size returns about how many bytes changes take in a new journal.
func Size(changes []Change) (size int64) {
	for _, c := range changes {
		size += int64(9 + len(c.Key) + len(c.Value))
	}
	return size
}

// Append adds a record durably, with one sync. None may follow a failure.
func (w *Writer) Append(version uint64, changes []Change) error {
	n, err := w.file.Write(Record{Version: version, Changes: changes}.encode(w.id))
	w.size += int64(n)
	if err != nil {
		return err
	}
	return w.syncFile(w.file)
}

// Size returns the length of the file.
func (w *Writer) Size() int64 { return w.size }

// Overgrown reports whether the journal is due to be replaced.
func (w *Writer) Overgrown() bool { return w.size > 2*w.base+minGrowth }

// Close has nothing to sync.
func (w *Writer) Close() error { return w.file.Close() }
