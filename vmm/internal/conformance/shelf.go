package conformance

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/fuse"
)

// A shelf is a mounted folder of numbered files. As in the daemon's home, the
// folder above it is closed to other users.
type shelf struct {
	dir string

	mu    sync.Mutex
	files []fs.Node
}

func newShelf(t *testing.T) *shelf {
	home := t.TempDir()
	must(t, os.Chmod(home, 0o700))
	s := &shelf{dir: filepath.Join(home, "files")}
	must(t, os.Mkdir(s.dir, 0o700))
	server, err := fuse.Mount(s.dir, s, fuse.Options{Name: "conformance", AllowOther: os.Geteuid() == 0, MaxReadAhead: 32 << 10})
	must(t, err)
	t.Cleanup(func() { must(t, server.Unmount()) })
	return s
}

// path serves a file. One file always has one path, and so one inode.
func (s *shelf) path(file fs.Node) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.files, file)
	if i < 0 {
		i, s.files = len(s.files), append(s.files, file)
	}
	return filepath.Join(s.dir, strconv.Itoa(i))
}

// open does without the mount.
func (s *shelf) open(path string) (fs.Handle, error) {
	node, _, err := s.Lookup(context.Background(), filepath.Base(path))
	if err != nil {
		return nil, err
	}
	return node.(fs.File).Open(context.Background(), os.O_RDWR)
}

func (s *shelf) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o700, Nlink: 2}, nil
}

func (s *shelf) List(context.Context) ([]fs.Entry, error) { return nil, nil }

func (s *shelf) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := strconv.Atoi(name)
	if err != nil || i < 0 || i >= len(s.files) {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := s.files[i].Stat(ctx)
	return s.files[i], attr, err
}
