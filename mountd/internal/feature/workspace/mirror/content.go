package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"syscall"

	"harness/fs"
)

// A source opens a file's content, or a link's target.
type source func(context.Context) (fs.Handle, error)

func fromBytes(content []byte) source {
	return func(context.Context) (fs.Handle, error) { return fs.ReadHandle(bytes.NewReader(content)), nil }
}

// errChanged says that a file is no longer what a sync planned with.
var errChanged = fs.Errorf(syscall.EAGAIN, "it changed while it was read; try again")

const (
	pieceSize = 1 << 20
	holeSize  = 4 << 10
)

// read passes content to use piece by piece, and returns v with the size and the
// sum of what it read. It stops soon after v's size.
func (s source) read(ctx context.Context, v version, use func(piece []byte, offset int64) error) (version, error) {
	handle, err := s(ctx)
	if err != nil {
		return v, err
	}
	defer handle.Close()
	limit := v.Size
	if v.isLink() {
		limit = syscall.PathMax
	}
	sum, piece := sha256.New(), make([]byte, min(limit+1, pieceSize))
	var size int64
	for more := true; more && size <= limit; {
		n, err := handle.Read(ctx, piece, size)
		if err = errors.Join(err, ctx.Err()); err == nil && use != nil {
			err = use(piece[:n], size)
		}
		if err != nil {
			return v, err
		}
		sum.Write(piece[:n])
		size, more = size+int64(n), n == len(piece)
	}
	if v.isRegular() {
		v.Size = size
	}
	sum.Sum(v.Sum[:0])
	return v, nil
}

// summed completes a shape.
func (s source) summed(ctx context.Context, v version) (version, error) {
	if !v.hasContent() {
		return v, nil
	}
	return s.read(ctx, v, nil)
}

// verified is read that fails with errChanged unless the content is v's.
func (s source) verified(ctx context.Context, v version, use func([]byte, int64) error) error {
	got, err := s.read(ctx, v, use)
	if err == nil && got != v {
		return errChanged
	}
	return err
}

func (s source) bytes(ctx context.Context, v version) (content []byte, err error) {
	err = s.verified(ctx, v, func(piece []byte, _ int64) error {
		content = append(content, piece...)
		return nil
	})
	return content, err
}

// sparsely returns a use that writes all but the blocks of zeros. The caller sets
// the file's size.
func sparsely(w io.WriterAt) func([]byte, int64) error {
	return func(piece []byte, offset int64) error {
		isHole := func(at int) bool {
			var zeros [holeSize]byte
			return bytes.HasPrefix(piece[at:], zeros[:])
		}
		for start := 0; start < len(piece); start += holeSize {
			end := start
			for end < len(piece) && !isHole(end) {
				end = min(end+holeSize, len(piece))
			}
			if end == start {
				continue
			}
			if _, err := w.WriteAt(piece[start:end], offset+int64(start)); err != nil {
				return err
			}
			start = end
		}
		return nil
	}
}
