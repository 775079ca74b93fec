package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"harness/fs"
)

// tarballOrigin is a root filesystem, docker save or OCI archive.
func tarballOrigin(name string, info os.FileInfo) (origin, error) {
	if info.Size() > maxArchiveBytes {
		return origin{}, errTooLarge()
	}
	stat := info.Sys().(*syscall.Stat_t)
	key := sha256.Sum256(fmt.Append(nil, pathEdition, name, stat.Ino, stat.Size, stat.Mtim, stat.Ctim))
	return origin{fmt.Sprintf("%x", key), func(ctx context.Context, b *build, s *stage) (record, error) {
		b.step("reading the archive")
		archive, err := openPlain(ctx, name, filepath.Join(b.scratch, "plain.tar"))
		if err != nil {
			return record{}, err
		}
		defer archive.Close()
		files, err := indexTar(ctx, archive)
		if err != nil {
			return record{}, err
		}
		if rec, isImage, err := files.stage(ctx, b, s); isImage {
			return rec, err
		}
		return record{}, s.unpack(ctx, io.NewSectionReader(archive, 0, maxArchiveBytes), false)
	}}, nil
}

// openPlain opens an archive, through a plain copy if it is compressed.
func openPlain(ctx context.Context, name, scratch string) (*os.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	head := make([]byte, len(xzMagic))
	if n, _ := f.ReadAt(head, 0); !compressed(head[:n]) {
		return f, nil
	}
	defer f.Close()
	if err := inflate(ctx, f, func(plain io.Reader) error { return createFile(scratch, plain) }); err != nil {
		return nil, errUnreadable(err)
	}
	defer os.Remove(scratch)
	return os.Open(scratch)
}

// indexTar notes where each member lies. It skips contents, so an archive that
// is over the limits is refused at once.
func indexTar(ctx context.Context, archive *os.File) (bundle, error) {
	type place struct {
		offset, size int64
		link         string
	}
	places := map[string]place{}
	var count stage
	for members := tar.NewReader(archive); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, errUnreadable(err)
		}
		offset, err := archive.Seek(0, io.SeekCurrent)
		if err = errors.Join(err, ctx.Err(), count.charge(header)); err != nil {
			return nil, err
		}
		switch name := path.Join("/", header.Name); header.Typeflag {
		case tar.TypeReg:
			places[name] = place{offset: offset, size: header.Size}
		case tar.TypeLink:
			places[name] = place{link: path.Join("/", header.Linkname)}
		case tar.TypeSymlink: // how docker save stores a layer that comes twice
			places[name] = place{link: path.Join(path.Dir(name), header.Linkname)}
		}
	}
	if count.files == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the archive is empty")
	}
	return func(name string) (io.ReadCloser, error) {
		p, ok := places[path.Join("/", name)]
		if p.link != "" {
			p, ok = places[p.link]
		}
		if !ok || p.link != "" {
			return nil, errNotInBundle(name)
		}
		return io.NopCloser(io.NewSectionReader(archive, p.offset, p.size)), nil
	}, nil
}
