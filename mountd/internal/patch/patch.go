// Package patch shows how files differ between two of a guest's disks, as
// unified diffs that patch -p1 applies from the root. It reads a bounded amount
// whatever the disks hold, and says what it leaves out.
package patch

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"harness/fs"
)

const (
	fileLimit   = 1 << 20
	seriesLimit = 32 << 20
)

// A Series is the patches between two trees. They share one limit.
type Series struct {
	before, after fs.Dir
	left          int64
}

// NewSeries starts a series.
func NewSeries(before, after fs.Dir) *Series {
	return &Series{before: before, after: after, left: seriesLimit}
}

// Next returns the patch for an absolute path that has no link on the way.
func (s *Series) Next(ctx context.Context, path string) (string, error) {
	a, err := find(ctx, s.before, "a", path)
	if err != nil {
		return "", err
	}
	b, err := find(ctx, s.after, "b", path)
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("diff %s %s\n", Quote("a"+path), Quote("b"+path))
	if a.summary != b.summary {
		text += fmt.Sprintf("was: %s\nnow: %s\n", a.summary, b.summary)
	}
	content, err := s.compare(ctx, a, b)
	return text + content, err
}

func (s *Series) compare(ctx context.Context, a, b version) (string, error) {
	switch {
	case max(a.size, b.size) > fileLimit:
		return fmt.Sprintf("not shown: the file is over %d MiB\n", fileLimit>>20), nil
	case a.size+b.size > s.left:
		return fmt.Sprintf("not shown: one diff compares at most %d MiB\n", seriesLimit>>20), nil
	}
	s.left -= a.size + b.size
	before, err := a.read(ctx)
	if err != nil {
		return "", err
	}
	after, err := b.read(ctx)
	switch {
	case err != nil || before == after:
		return "", err
	case isBinary(before) || isBinary(after):
		return fmt.Sprintf("Binary files %s and %s differ\n", a.label, b.label), nil
	}
	return udiff.ToUnified(a.heading(), b.heading(), before, udiff.Lines(before, after), udiff.DefaultContextLines)
}

func isBinary(text string) bool { return strings.Contains(text, "\x00") || !utf8.ValidString(text) }

// A version is what one tree has at a path. Only a regular file has content.
type version struct {
	label, summary string
	file           fs.File
	size           int64
}

func find(ctx context.Context, root fs.Dir, side, path string) (version, error) {
	v := version{label: "/dev/null", summary: "nothing"}
	var node fs.Node = root
	attr, err := root.Stat(ctx)
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		dir, ok := node.(fs.Dir)
		if err != nil {
			break
		}
		if !ok || attr.Type() != syscall.S_IFDIR {
			return v, nil
		}
		node, attr, err = dir.Lookup(ctx, name)
	}
	if fs.Errno(err) == syscall.ENOENT {
		return v, nil
	}
	if err != nil {
		return v, err
	}
	kind := "special file"
	if link, ok := node.(fs.Link); ok && attr.Type() == syscall.S_IFLNK {
		var target string
		target, err = link.Readlink(ctx)
		kind = "link to " + Quote(target)
	} else if file, ok := node.(fs.File); ok && attr.Type() == syscall.S_IFREG {
		kind, v.label, v.file, v.size = "file", Quote(side+path), file, max(attr.Size, 0)
	} else if attr.Type() == syscall.S_IFDIR {
		kind = "folder"
	}
	v.summary = fmt.Sprintf("%s, mode %04o, owner %d:%d", kind, attr.Mode&^syscall.S_IFMT, attr.UID, attr.GID)
	return v, err
}

// heading ends a name that has spaces with a tab, which is how patch knows.
func (v version) heading() string {
	if strings.Contains(v.label, " ") {
		return v.label + "\t"
	}
	return v.label
}

func (v version) read(ctx context.Context) (string, error) {
	if v.size == 0 {
		return "", nil
	}
	handle, err := v.file.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer handle.Close()
	content := make([]byte, v.size)
	n, err := handle.Read(ctx, content, 0)
	return string(content[:n]), err
}

// Quote returns a name as it is if it is printable, and else in double quotes
// with C's escapes, so that it can neither forge a line nor steer a terminal.
func Quote(name string) string {
	var escaped strings.Builder
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r != utf8.RuneError && r != '"' && r != '\\' && unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else if at := strings.IndexRune("\"\\\n\t", r); at >= 0 {
			escaped.WriteString(`\` + `"\nt`[at:at+1])
		} else {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&escaped, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if escaped.Len() == len(name) {
		return name
	}
	return `"` + escaped.String() + `"`
}
