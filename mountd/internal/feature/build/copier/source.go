package copier

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/place"
)

// A Source is what one argument of COPY or ADD names.
type Source struct {
	Root    fs.Dir
	Pattern string // a path, which may have wildcards
	// Litter lists paths that are left out of a folder's copy. One that ends
	// in a slash is left out only if it holds nothing else.
	Litter []string
	// Unpack, if set, has tar archives unpacked by way of it.
	Unpack *Spool
}

// A match is a file or a folder, and the name that it was found by.
type match struct {
	*place.Place
	name string
}

// matches may find nothing only with wildcards.
func (s Source) matches(ctx context.Context) (found []match, err error) {
	paths := []string{"/"}
	for step := range strings.SplitSeq(path.Join("/", s.Pattern)[1:], "/") {
		var longer []string
		for _, dir := range paths {
			more, err := s.expand(ctx, dir, step)
			if err != nil {
				return nil, err
			}
			longer = append(longer, more...)
		}
		paths = longer
	}
	for _, name := range paths {
		at, missing, err := resolve(ctx, s.Root, name)
		absent := len(missing) > 0 || fs.Errno(err) == syscall.ENOTDIR
		switch {
		case absent && hasWildcards(s.Pattern):
		case absent:
			return nil, place.About(s.Pattern, syscall.ENOENT)
		case err != nil:
			return nil, err
		default:
			found = append(found, match{at, path.Base(name)})
		}
	}
	return found, nil
}

func hasWildcards(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func (s Source) expand(ctx context.Context, dir, step string) (paths []string, err error) {
	if !hasWildcards(step) {
		return []string{path.Join(dir, step)}, nil
	}
	if _, err := path.Match(step, ""); err != nil {
		return nil, fs.Errorf(syscall.EINVAL, "%.200q is a bad pattern; write a [ as [[]", s.Pattern)
	}
	at, missing, err := resolve(ctx, s.Root, dir)
	if fs.Errno(err) == syscall.ENOTDIR || err == nil && (len(missing) > 0 || !at.IsDir()) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	children, err := s.children(ctx, at)
	for _, child := range children {
		if matched, _ := path.Match(step, path.Base(child.Path)); matched {
			paths = append(paths, path.Join(dir, path.Base(child.Path)))
		}
	}
	return paths, err
}

// children lists a folder by name, without its sockets and its litter.
func (s Source) children(ctx context.Context, dir *place.Place) (children []*place.Place, err error) {
	names, err := dir.Names(ctx)
	if err != nil {
		return nil, place.About(dir.Path, err)
	}
	for _, name := range names {
		if slices.Contains(s.Litter, path.Join(dir.Path, name)) {
			continue
		}
		child, err := dir.Child(ctx, name)
		if err != nil {
			return nil, place.About(path.Join(dir.Path, name), err)
		}
		unwanted := child.Attr.Type() == syscall.S_IFSOCK
		if child.IsDir() && slices.Contains(s.Litter, child.Path+"/") {
			inside, err := s.children(ctx, child)
			if err != nil {
				return nil, err
			}
			unwanted = len(inside) == 0
		}
		if !unwanted {
			children = append(children, child)
		}
	}
	return children, ctx.Err()
}

// Digest covers all that Copy takes from the source, except times.
func (s Source) Digest(ctx context.Context) (string, error) {
	found, err := s.matches(ctx)
	sum := sha256.New()
	d := digester{source: s, sum: sum, linked: map[uint64]string{}, buffer: make([]byte, 64<<10)}
	for i := 0; i < len(found) && err == nil; i++ {
		err = d.add(ctx, found[i].Place, found[i].name)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

type digester struct {
	source Source
	sum    io.Writer
	linked map[uint64]string // the first name of each file that has several
	buffer []byte
}

func (d digester) add(ctx context.Context, at *place.Place, name string) error {
	target, err := at.Target(ctx)
	if err != nil {
		return place.About(at.Path, err)
	}
	xattrs, err := at.Xattrs(ctx)
	if err != nil {
		return place.About(at.Path, err)
	}
	fmt.Fprintf(d.sum, "%q %o %d:%d %d %q %q\n", name, at.Attr.Mode, at.Attr.UID, at.Attr.GID, at.Attr.Rdev, target, xattrs)
	if at.Attr.Type() == syscall.S_IFREG {
		fmt.Fprintf(d.sum, "%d %q\n", at.Attr.Size, d.linked[at.Attr.Ino])
		if at.Attr.Nlink > 1 {
			d.linked[at.Attr.Ino] = name
		}
		return place.About(at.Path, at.Read(ctx, func(r io.Reader) error {
			_, err := io.CopyBuffer(d.sum, r, d.buffer)
			return err
		}))
	}
	if !at.IsDir() {
		return nil
	}
	children, err := d.source.children(ctx, at)
	for i := 0; i < len(children) && err == nil; i++ {
		err = d.add(ctx, children[i], name+"/"+path.Base(children[i].Path))
	}
	return err
}
