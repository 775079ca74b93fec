package livefile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"syscall"

	"harness/fs"
)

const bufferSize = 256 << 10

// A File is open for reading.
type File struct {
	handle fs.Handle
	Size   int64
	// Sum is the SHA-256 of its content, in hex. Times and sizes would miss two
	// writes within one tick of the guest's clock.
	Sum string
}

// Open opens the file that is there, and reads it once for its sum.
func (p *Place) Open(ctx context.Context) (*File, error) {
	if err := p.CheckRegular(); err != nil {
		return nil, err
	}
	handle, err := p.node.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return nil, err
	}
	file, hash := &File{handle: handle}, sha256.New()
	attr, err := handle.(fs.Node).Stat(ctx)
	if err == nil {
		file.Size = attr.Size
		file.Size, err = file.CopyTo(ctx, hash)
	}
	if err != nil {
		_ = handle.Close()
		return nil, err
	}
	file.Sum = hex.EncodeToString(hash.Sum(nil))
	return file, nil
}

// CopyTo writes the first Size bytes, or as many as are left of them.
func (f *File) CopyTo(ctx context.Context, w io.Writer) (copied int64, err error) {
	buffer := make([]byte, max(0, min(f.Size, bufferSize)))
	for copied < f.Size {
		n, err := f.handle.Read(ctx, buffer[:min(f.Size-copied, bufferSize)], copied)
		if err != nil || n == 0 {
			return copied, err
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return copied, err
		}
		copied += int64(n)
	}
	return copied, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.handle.Close() }
