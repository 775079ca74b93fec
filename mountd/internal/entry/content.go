package entry

import (
	"bytes"
	"context"
	"syscall"

	"harness/fs"
)

const pieceSize = 256 << 10

// Content returns a file's bytes or a link's target, and nil for anything else.
// The caller has checked Size.
func (e Entry) Content(ctx context.Context) ([]byte, error) {
	if e.IsLink() {
		target, err := e.Node.(fs.Link).Readlink(ctx)
		return []byte(target), err
	}
	if !e.IsFile() {
		return nil, nil
	}
	content := make([]byte, e.Size)
	return content, e.Pieces(ctx, func(piece []byte, off int64) error {
		copy(content[off:], piece)
		return nil
	})
}

// Pieces passes a file's bytes to use, in order. It may skip holes.
func (e Entry) Pieces(ctx context.Context, use func(piece []byte, off int64) error) error {
	return readTogether(ctx, []Entry{e}, func(pieces [][]byte, off int64) (bool, error) {
		return true, use(pieces[0], off)
	})
}

// SameContent reports whether two entries have the same type, and the same bytes,
// target or device number. It does not read holes that both have.
func SameContent(ctx context.Context, a, b Entry) (same bool, err error) {
	switch {
	case a.Type() != b.Type():
		return false, nil
	case a.IsLink():
		x, err := a.Content(ctx)
		if err != nil {
			return false, err
		}
		y, err := b.Content(ctx)
		return bytes.Equal(x, y), err
	case !a.IsFile():
		return a.Rdev == b.Rdev, nil
	case a.Size != b.Size:
		return false, nil
	}
	same = true
	err = readTogether(ctx, []Entry{a, b}, func(pieces [][]byte, _ int64) (bool, error) {
		same = bytes.Equal(pieces[0], pieces[1])
		return same, nil
	})
	return same, err
}

// readTogether reads files of one size side by side, wherever any has data.
func readTogether(ctx context.Context, files []Entry, use func(pieces [][]byte, off int64) (more bool, err error)) error {
	size := files[0].Size
	handles, pieces := make([]fs.Handle, len(files)), make([][]byte, len(files))
	for i, file := range files {
		handle, err := file.Node.(fs.File).Open(ctx, syscall.O_RDONLY)
		if err != nil {
			return err
		}
		defer handle.Close()
		handles[i], pieces[i] = handle, make([]byte, min(size, pieceSize))
	}
	for next := int64(0); ; {
		off, err := nextData(ctx, handles, next, size)
		if err != nil || off >= size {
			return err
		}
		next = min(size, off+pieceSize)
		for i, handle := range handles {
			pieces[i] = pieces[i][:next-off]
			n, err := handle.Read(ctx, pieces[i], off)
			if err != nil {
				return err
			}
			if n < len(pieces[i]) {
				return fs.Errorf(syscall.EIO, "the file is shorter than its size says")
			}
		}
		if more, err := use(pieces, off); err != nil || !more {
			return err
		}
	}
}

func nextData(ctx context.Context, handles []fs.Handle, off, size int64) (int64, error) {
	first := size
	for _, handle := range handles {
		sparse, ok := handle.(fs.Sparse)
		if !ok {
			return off, ctx.Err()
		}
		next, err := sparse.NextData(ctx, off)
		if err != nil {
			return 0, err
		}
		first = min(first, next)
	}
	return first, ctx.Err()
}
