package image

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/local"
)

// folderOrigin is a root filesystem or an OCI layout. It is read through
// fs/local, which follows no link and crosses no mount.
func folderOrigin(ctx context.Context, dir string) (origin, error) {
	root, err := local.Open(dir)
	if err != nil {
		return origin{}, err
	}
	defer root.Close()
	sum := sha256.New()
	fmt.Fprintln(sum, pathEdition, dir)
	var count stage
	err = walk(ctx, "/", root, func(name string, _ fs.Node, attr fs.Attr) error {
		fmt.Fprintf(sum, "%q %d %d %d %d\n", name, attr.Ino, attr.Size, attr.Mtime.UnixNano(), attr.Ctime.UnixNano())
		return count.charge(&tar.Header{Name: name, Size: attr.Size / int64(max(1, attr.Nlink))})
	})
	return origin{fmt.Sprintf("%x", sum.Sum(nil)), func(ctx context.Context, b *build, s *stage) (record, error) {
		b.step("reading the folder")
		return stageFolder(ctx, b, s, dir)
	}}, err
}

func walk(ctx context.Context, name string, node fs.Node, visit func(string, fs.Node, fs.Attr) error) error {
	attr, err := node.Stat(ctx)
	if err == nil {
		err = visit(name, node, attr)
	}
	var entries []fs.Entry
	if err == nil && attr.Type() == syscall.S_IFDIR {
		entries, err = node.(fs.Dir).List(ctx)
	}
	if err != nil {
		return fmt.Errorf("reading %.200q in the folder: %w", name, err)
	}
	slices.SortFunc(entries, func(a, b fs.Entry) int { return cmp.Compare(a.Name, b.Name) })
	for _, entry := range entries {
		child, _, err := node.(fs.Dir).Lookup(ctx, entry.Name)
		if err == nil {
			err = walk(ctx, path.Join(name, entry.Name), child, visit)
		}
		if err != nil && !errors.Is(err, syscall.EXDEV) {
			return err
		}
	}
	return nil
}

func stageFolder(ctx context.Context, b *build, s *stage, dir string) (record, error) {
	root, err := local.Open(dir)
	if err != nil {
		return record{}, err
	}
	defer root.Close()
	if rec, isImage, err := folderBundle(ctx, root).stage(ctx, b, s); isImage {
		return rec, err
	}
	return record{}, copyTree(ctx, "/", root, func(header *tar.Header, content io.Reader) error {
		// A user without privilege cannot make a folder of root's files.
		if header.Uid == os.Geteuid() && header.Uid != 0 {
			header.Uid, header.Gid = 0, 0
		}
		return s.add(header, content, false)
	})
}

// copyTree hands root and all below it to add, as members under the name top.
func copyTree(ctx context.Context, top string, root fs.Node, add func(*tar.Header, io.Reader) error) error {
	firstNames := map[uint64]string{}
	return walk(ctx, top, root, func(name string, node fs.Node, attr fs.Attr) error {
		header, err := headerOf(ctx, name, node, attr)
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			return add(header, nil)
		}
		if first, ok := firstNames[attr.Ino]; ok && attr.Nlink > 1 {
			return add(&tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: first}, nil)
		}
		firstNames[attr.Ino] = name
		content, err := openNode(ctx, node)
		if err != nil {
			return err
		}
		defer content.Close()
		return add(header, io.LimitReader(content, header.Size))
	})
}

func headerOf(ctx context.Context, name string, node fs.Node, attr fs.Attr) (header *tar.Header, err error) {
	header = &tar.Header{Name: name, Mode: int64(attr.Mode), Uid: int(attr.UID), Gid: int(attr.GID), ModTime: attr.Mtime, PAXRecords: map[string]string{}}
	switch attr.Type() {
	case syscall.S_IFDIR:
		header.Typeflag = tar.TypeDir
	case syscall.S_IFREG:
		header.Typeflag, header.Size = tar.TypeReg, attr.Size
	case syscall.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case syscall.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = node.(fs.Link).Readlink(ctx)
		return header, err
	default:
		header.Typeflag = tar.TypeChar
	}
	xattrs, err := node.(fs.XattrReader).ListXattrs(ctx)
	if err != nil && !errors.Is(err, syscall.ENOTSUP) {
		return nil, err
	}
	for _, xattr := range xattrs {
		value, err := node.(fs.XattrReader).GetXattr(ctx, xattr)
		if err != nil {
			return nil, err
		}
		header.PAXRecords[paxXattr+xattr] = string(value)
	}
	return header, nil
}

func folderBundle(ctx context.Context, root fs.Node) bundle {
	return func(name string) (_ io.ReadCloser, err error) {
		node := root
		for step := range strings.SplitSeq(path.Clean(name), "/") {
			if node, _, err = node.(fs.Dir).Lookup(ctx, step); err != nil {
				return nil, errNotInBundle(name)
			}
		}
		r, err := openNode(ctx, node)
		if errors.Is(err, syscall.ELOOP) {
			err = errNotInBundle(name)
		}
		return r, err
	}
}

func openNode(ctx context.Context, node fs.Node) (io.ReadCloser, error) {
	handle, err := node.(fs.File).Open(ctx, syscall.O_RDONLY)
	return &handleReader{ctx: ctx, handle: handle}, err
}

type handleReader struct {
	ctx    context.Context
	handle fs.Handle
	offset int64
}

func (h *handleReader) Read(p []byte) (int, error) {
	n, err := h.handle.Read(h.ctx, p, h.offset)
	if h.offset += int64(n); err == nil && n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, cmp.Or(err, h.ctx.Err())
}

func (h *handleReader) Close() error { return h.handle.Close() }
