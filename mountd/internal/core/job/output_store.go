package job

import (
	"errors"
	"io"
	"os"

	"harness/cas"
)

// store writes the ring, as it was when it ended at end, to a tree. The job
// may be printing meanwhile, so the span leaves out what that has overwritten.
func (o *Output) store(store *cas.Store, tx *cas.Tx, end int64) (cas.Root, span, error) {
	if end == 0 {
		return cas.Empty(0), span{}, nil
	}
	o.mu.Lock()
	base, from := cas.Empty(0), int64(0)
	if o.saved != nil {
		base, from = o.saved.Root(), o.savedEnd
		defer store.OpenTree(base).Close()
	}
	o.mu.Unlock()

	file, err := os.Open(o.path)
	if err != nil {
		return cas.Root{}, span{}, err
	}
	defer file.Close()
	root, err := tx.WriteTree(base, min(end, o.limit), file, ringExtents(span{from, end}, o.limit))
	if err != nil {
		return cas.Root{}, span{}, err
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.setSaved(store.OpenTree(root), end)
	return root, span{min(o.kept.Start, end), end}, nil
}

// ringExtents returns the chunks of a ring that hold the given bytes.
func ringExtents(added span, limit int64) []cas.Extent {
	size := min(added.End, limit)
	from := added.Start - added.Start%cas.ChunkSize
	to := (added.End + cas.ChunkSize - 1) / cas.ChunkSize * cas.ChunkSize
	at := from % limit
	switch {
	case added.Start == added.End:
		return nil
	case to-from >= limit:
		return []cas.Extent{{Length: size}}
	case at+to-from <= limit:
		return []cas.Extent{{Offset: at, Length: min(to-from, size-at)}}
	default:
		return []cas.Extent{{Length: to % limit}, {Offset: at, Length: limit - at}}
	}
}

// load replaces the output with one that store wrote.
func (o *Output) load(store *cas.Store, root cas.Root, kept span) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closeFile()
	o.kept = span{}
	defer o.notify()
	tree := store.OpenTree(root)
	o.setSaved(tree, kept.End)
	err := writeFile(o.path, tree, func(file *os.File) error { return o.writeSpan(file, kept) })
	if err != nil {
		o.setSaved(nil, 0)
		return err
	}
	o.kept = kept
	for r := range o.readers {
		r.offset = min(r.offset, kept.End)
	}
	return nil
}

func (o *Output) setSaved(tree *cas.Tree, end int64) {
	if o.saved != nil {
		_ = o.saved.Close()
	}
	o.saved, o.savedEnd = tree, end
}

// unpin lets the store collect what only this output's last commit held.
func (o *Output) unpin() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.setSaved(nil, 0)
}

// writeFile replaces the file at path with a tree's bytes, and lets finish add to it.
func writeFile(path string, tree *cas.Tree, finish func(*os.File) error) error {
	// A backup may be holding the old file, by a hard link.
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, io.NewSectionReader(tree, 0, tree.Size())); err != nil || finish == nil {
		return err
	}
	return finish(file)
}
