// Package patch shows how files differ between two trees, in git's format.
//
// A patch is whole, or there is none. It is valid UTF-8 whatever the files hold,
// so JSON carries it unharmed: content that is not UTF-8 text goes as a binary
// patch, and odd names are quoted. What git's format cannot say, such as an owner
// or an empty folder, stands in "was:" and "now:" lines, which git apply skips.
package patch

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/entry"
)

const (
	// MaxSize bounds what one patch compares: both versions of every file.
	MaxSize = 128 << 20
	// pathCost is what a path counts besides its name, for its headers.
	pathCost = 256
)

// A Pair is two trees to compare.
type Pair struct {
	Before, After fs.Dir
	// Top is a project's folder, or empty. Names are relative to it, and a project's
	// patch has "was:" and "now:" lines only for a path that it would otherwise omit.
	Top string
}

// Make returns the part of the patch for each absolute path. It fails with EFBIG,
// before it reads any file, if they come to more than MaxSize.
func (p Pair) Make(ctx context.Context, paths []string) ([]string, error) {
	if err := p.checkSize(ctx, paths); err != nil {
		return nil, err
	}
	parts := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if parts[i], err = p.part(ctx, path); err != nil {
			return nil, fmt.Errorf("%s: %w", Quote(path), err)
		}
	}
	return parts, nil
}

func (p Pair) find(ctx context.Context, path string) (a, b entry.Entry, err error) {
	if a, err = entry.Find(ctx, p.Before, path); err == nil {
		b, err = entry.Find(ctx, p.After, path)
	}
	return a, b, err
}

func (p Pair) checkSize(ctx context.Context, paths []string) error {
	var total, most int64
	var largest string
	for _, path := range paths {
		a, b, err := p.find(ctx, path)
		if err != nil {
			return err
		}
		size := pathCost + int64(len(path))
		for _, e := range []entry.Entry{a, b} {
			if e.IsFile() || e.IsLink() {
				size += min(e.Size, MaxSize)
			}
		}
		if size > most {
			most, largest = size, path
		}
		if total += size; total > MaxSize {
			return fs.Errorf(syscall.EFBIG, "a patch compares at most %d MiB, counting both versions of each file, and these changes have more, such as %s; name fewer paths, or copy the large files with cp",
				MaxSize>>20, Quote(largest))
		}
	}
	return nil
}

func (p Pair) part(ctx context.Context, path string) (string, error) {
	a, b, err := p.find(ctx, path)
	if err != nil {
		return "", err
	}
	was, err := readBlob(ctx, a)
	if err != nil {
		return "", err
	}
	now, err := readBlob(ctx, b)
	if err != nil {
		return "", err
	}
	name := strings.TrimPrefix(path, p.Top+"/")
	text := format(name, was, now)
	if p.Top != "" {
		implied, err := impliedByItsFiles(ctx, a, b)
		if text != "" || implied || err != nil {
			return text, err
		}
	}
	note := fmt.Sprintf("diff %s %s\n", Quote("a/"+name), Quote("b/"+name))
	if before, after := describe(a, was), describe(b, now); before != after {
		note += fmt.Sprintf("was: %s\nnow: %s\n", before, after)
	} else if text != "" {
		note = ""
	}
	return note + text, nil
}

// impliedByItsFiles reports whether a folder came or went together with entries.
func impliedByItsFiles(ctx context.Context, a, b entry.Entry) (bool, error) {
	if a.Exists() && b.Exists() {
		return false, nil
	}
	if a.Exists() {
		b = a
	}
	entries, err := b.List(ctx)
	return len(entries) > 0, err
}

func describe(e entry.Entry, content blob) string {
	kind := "special file"
	switch {
	case !e.Exists():
		return "nothing"
	case e.IsLink():
		kind = "link to " + Quote(string(content.bytes))
	case e.IsFile():
		kind = "file"
	case e.IsFolder():
		kind = "folder"
	}
	return fmt.Sprintf("%s, mode %04o, owner %d:%d", kind, e.Perm(), e.UID, e.GID)
}
