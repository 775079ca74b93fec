package ignore

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"

	"harness/fs"
)

// Every path is tried against every pattern above it, so their size is bounded.
const (
	MaxFileSize = 256 << 10
	MaxAllFiles = 4 << 20
)

// A Reader returns a rule file, or nil if the path is not a regular file's.
type Reader func(path string) ([]byte, error)

// TooLarge is the error for a rule file of more than MaxFileSize.
func TooLarge(path string) error {
	return fs.Errorf(syscall.EFBIG, "%.200q is too large: a file of ignore rules holds at most %d KiB, and all together %d MiB",
		path, MaxFileSize>>10, MaxAllFiles>>20)
}

// TreeReader reads rule files from a project that is not trusted. Like git, it
// follows no link. A nil root has none.
func TreeReader(ctx context.Context, root fs.Dir) Reader {
	var total atomic.Int64
	return func(path string) ([]byte, error) {
		var node fs.Node = root
		attr := fs.Attr{Mode: syscall.S_IFDIR}
		for name := range strings.SplitSeq(path, "/") {
			dir, ok := node.(fs.Dir)
			if !ok || attr.Type() != syscall.S_IFDIR {
				return nil, nil
			}
			var err error
			if node, attr, err = dir.Lookup(ctx, name); errors.Is(err, syscall.ENOENT) {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
		}
		file, ok := node.(fs.File)
		if !ok || attr.Type() != syscall.S_IFREG || attr.Size <= 0 {
			return nil, nil
		}
		if attr.Size > MaxFileSize || total.Add(attr.Size) > MaxAllFiles {
			return nil, TooLarge(path)
		}
		handle, err := file.Open(ctx, syscall.O_RDONLY)
		if err != nil {
			return nil, err
		}
		defer handle.Close()
		text := make([]byte, attr.Size)
		n, err := handle.Read(ctx, text, 0)
		return text[:n], err
	}
}
