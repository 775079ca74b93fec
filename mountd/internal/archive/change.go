package archive

import (
	"archive/tar"
	"context"
	"io"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/place"
)

func makeNode(ctx context.Context, dir *place.Place, name string, spec fs.Spec) (fs.Node, error) {
	maker, err := place.As[fs.Maker](dir.Node)
	if err != nil {
		return nil, err
	}
	return maker.Make(ctx, name, spec)
}

func remove(ctx context.Context, dir *place.Place, name string) error {
	remover, err := place.As[fs.Remover](dir.Node)
	if err != nil {
		return err
	}
	return remover.Remove(ctx, name, false)
}

func rename(ctx context.Context, dir *place.Place, name, newName string) error {
	renamer, err := place.As[fs.Renamer](dir.Node)
	if err != nil {
		return err
	}
	return renamer.Rename(ctx, name, dir.Node, newName)
}

func write(ctx context.Context, handle fs.Handle, p []byte, offset int64) error {
	writer, ok := handle.(fs.Writer)
	if !ok {
		return syscall.EROFS
	}
	for len(p) > 0 {
		n, err := writer.Write(ctx, p, offset)
		if err != nil {
			return err
		}
		if n <= 0 || n > len(p) {
			return io.ErrShortWrite
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func stamp(ctx context.Context, node fs.Node, change fs.Change) error {
	changer, err := place.As[fs.Changer](node)
	if err != nil {
		return err
	}
	return changer.SetAttr(ctx, change)
}

// stampOf copies an entry's mode and times out of its header, which may be large.
func stampOf(header *tar.Header) fs.Change {
	change := fs.Change{Mtime: new(header.ModTime)}
	if !header.AccessTime.IsZero() {
		change.Atime = new(header.AccessTime)
	}
	if header.Typeflag != tar.TypeSymlink {
		change.Perm = new(uint32(header.Mode & permissions))
	}
	return change
}
