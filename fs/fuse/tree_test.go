package fuse_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/local"
)

// A world is how the tree and the test, in two processes, reach each other.
type world struct {
	home   string
	events io.Writer
	steady steadyLink
}

func (w *world) note(format string, args ...any) { fmt.Fprintf(w.events, format+"\n", args...) }

// obey acts on the words in text.
func (w *world) obey(ctx context.Context, text string) error {
	var kind syscall.Errno
	if _, err := fmt.Sscanf(text, "errno %d", &kind); err == nil {
		return kind
	}
	switch {
	case strings.Contains(text, "panic"):
		panic("as told")
	case strings.Contains(text, "fail"):
		return errors.New("a failure of no kind")
	case strings.Contains(text, "gate"):
		w.note("waiting")
		for _, err := os.Stat(w.home + "/gate"); err != nil; _, err = os.Stat(w.home + "/gate") {
			select {
			case <-ctx.Done():
				w.note("cancelled")
				return ctx.Err()
			case <-time.After(2 * time.Millisecond):
			}
		}
	}
	return nil
}

func newTree(w *world) (fs.Dir, error) {
	disk, err := local.Open(w.home + "/disk")
	if err != nil {
		return nil, err
	}
	control := fs.Attr{Mode: syscall.S_IFREG | 0o644, Caching: fs.Control}
	const script = "#!/bin/sh\necho ran \"$@\"\n"
	runnable := func(caching fs.Caching) fs.Node {
		attr := fs.Attr{Mode: syscall.S_IFREG | 0o755, Size: int64(len(script)), Caching: caching}
		return file{attr, func() fs.Handle { return text(script) }}
	}
	return &top{w: w, folder: folder{entries: map[string]fs.Node{
		"live":       disk,
		"jail":       jailed{disk},
		"jail2":      jailed{disk},
		"frozen":     dressed{w, disk, fs.Frozen},
		"direct":     dressed{w, disk, fs.Direct},
		"watched":    dressed{w, disk, fs.Live},
		"ctl":        file{control, func() fs.Handle { return ctl{w: w} }},
		"exec":       file{control, func() fs.Handle { return &batch{w: w} }},
		"pty":        file{control, func() fs.Handle { return make(echo, 16) }},
		"status":     file{control, func() fs.Handle { return text("ready\n") }},
		"run":        runnable(fs.Control),
		"run-direct": runnable(fs.Direct),
		"memory":     file{fs.Attr{Mode: syscall.S_IFREG | 0o444, Size: 1 << 40, Caching: fs.Frozen}, func() fs.Handle { return noise{} }},
		"hostile":    hostile(),
		"steady":     &w.steady,
		"relink":     file{control, func() fs.Handle { return relink{link: &w.steady} }},
	}}}, nil
}

// hostile is a Jail with bad names, and one inode number for everything.
func hostile() fs.Dir {
	up := link("../../up")
	deep := &folder{attr: fs.Attr{Ino: 7}, entries: map[string]fs.Node{"link": up}}
	entries := map[string]fs.Node{
		"a":        &folder{attr: fs.Attr{Ino: 7}, entries: map[string]fs.Node{"b": deep}},
		"b":        deep,
		"link":     up,
		"long":     link(strings.Repeat("x/", 3000)),
		"typeless": file{},
	}
	for _, name := range []string{"", ".", "..", "a/b", "nul\x00", strings.Repeat("x", 256)} {
		entries[name] = up
	}
	return &folder{attr: fs.Attr{Ino: 7, Jail: true}, entries: entries}
}

type folder struct {
	attr    fs.Attr
	mu      sync.Mutex
	entries map[string]fs.Node
}

func (f *folder) Stat(context.Context) (fs.Attr, error) {
	attr := f.attr
	attr.Mode = syscall.S_IFDIR | 0o755
	return attr, nil
}

func (f *folder) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	node := f.entries[name]
	if node == nil {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := node.Stat(ctx)
	return node, attr, err
}

func (f *folder) List(ctx context.Context) (entries []fs.Entry, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.entries)) {
		attr, _ := f.entries[name].Stat(ctx)
		entries = append(entries, fs.Entry{Name: name, Type: attr.Type(), Ino: attr.Ino})
	}
	return entries, nil
}

// top takes temporary files, which vanish when they are renamed onto another.
type top struct {
	folder
	w *world
}

func (t *top) Create(_ context.Context, name string, _ int, perm uint32) (fs.Node, fs.Handle, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries[name] = file{fs.Attr{Mode: syscall.S_IFREG | perm, Caching: fs.Direct}, func() fs.Handle { return discard{} }}
	return t.entries[name], discard{}, nil
}

func (t *top) Rename(_ context.Context, name string, _ fs.Node, _ string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.entries, name)
	return nil
}

type file struct {
	attr fs.Attr
	open func() fs.Handle
}

func (f file) Stat(context.Context) (fs.Attr, error)        { return f.attr, nil }
func (f file) Open(context.Context, int) (fs.Handle, error) { return f.open(), nil }

type link string

func (l link) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFLNK | 0o777, Ino: 7, Size: int64(len(l))}, nil
}
func (l link) Readlink(context.Context) (string, error) { return string(l), nil }

type jailed struct{ *local.Root }

func (j jailed) Stat(ctx context.Context) (fs.Attr, error) {
	attr, err := j.Root.Stat(ctx)
	attr.Jail = true
	return attr, err
}

// dressed shows a local node with another Caching, and notes what it is asked.
type dressed struct {
	w       *world
	node    fs.Node
	caching fs.Caching
}

func (d dressed) Stat(ctx context.Context) (fs.Attr, error) {
	attr, err := d.node.Stat(ctx)
	attr.Caching = d.caching
	return attr, err
}

func (d dressed) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	d.w.note("lookup %s", name)
	node, attr, err := d.node.(fs.Dir).Lookup(ctx, name)
	d.node, attr.Caching = node, d.caching
	return d, attr, err
}

func (d dressed) List(ctx context.Context) ([]fs.Entry, error) {
	d.w.note("list")
	return d.node.(fs.Dir).List(ctx)
}

var largeXattr = strings.Repeat("0123456789", 6000)

func (d dressed) GetXattr(ctx context.Context, name string) ([]byte, error) {
	d.w.note("getxattr %s", name)
	if name == "user.large" {
		return []byte(largeXattr), nil
	}
	return d.node.(fs.XattrReader).GetXattr(ctx, name)
}

func (d dressed) ListXattrs(context.Context) ([]string, error) { return nil, nil }

func (d dressed) Open(ctx context.Context, flags int) (fs.Handle, error) {
	handle, err := d.node.(fs.File).Open(ctx, flags)
	return noted{d.w, handle}, err
}
