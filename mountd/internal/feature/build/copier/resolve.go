// Package copier does to file trees what a Dockerfile's COPY, ADD and WORKDIR
// do. Each tree is a root of its own: no link or name leads out of it.
package copier

import (
	"context"
	"io"
	"path"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/place"
)

const permissions = 0o7777

// resolve follows a path and all its links as far as it exists. It returns the
// last place that does, and the names below that which are missing.
func resolve(ctx context.Context, root fs.Dir, name string) (at *place.Place, missing []string, err error) {
	top, err := place.Root(ctx, root)
	if err != nil {
		return nil, nil, err
	}
	at = top
	for names, links := strings.Split(name, "/"), 0; len(names) > 0; {
		step := names[0]
		names = names[1:]
		switch {
		case step == ".." && len(missing) > 0:
			missing = missing[:len(missing)-1]
		case step == ".." && at != top:
			at = at.Parent
		case step == "" || step == "." || step == "..":
		case len(missing) > 0:
			missing = append(missing, step)
		default:
			next, err := at.Child(ctx, step)
			if fs.Errno(err) == syscall.ENOENT {
				missing = []string{step}
				continue
			}
			if err != nil {
				return nil, nil, place.About(name, err)
			}
			if next.Attr.Type() != syscall.S_IFLNK {
				at = next
				continue
			}
			if links++; links > place.MaxLinks {
				return nil, nil, place.About(name, syscall.ELOOP)
			}
			target, err := next.Target(ctx)
			if err != nil {
				return nil, nil, place.About(name, err)
			}
			if path.IsAbs(target) {
				at = top
			}
			names = append(strings.Split(target, "/"), names...)
		}
	}
	return at, missing, nil
}

// ReadFile returns up to most bytes of a regular file.
func ReadFile(ctx context.Context, root fs.Dir, name string, most int64) (text []byte, err error) {
	at, missing, err := resolve(ctx, root, name)
	switch {
	case err != nil:
		return nil, err
	case len(missing) > 0 || at.Attr.Type() != syscall.S_IFREG:
		return nil, place.About(name, syscall.ENOENT)
	}
	err = at.Read(ctx, func(r io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(r, most))
		return err
	})
	return text, err
}
