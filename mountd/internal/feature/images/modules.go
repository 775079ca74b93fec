package images

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/feature/share"
)

// moduleFolders opens the kernel's modules when a guest first looks for one.
type moduleFolders struct {
	cache image.Cache

	mu      sync.Mutex
	release string
	folder  *share.Folder
}

func (m *moduleFolders) open(ctx context.Context, release string) (fs.Dir, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.folder == nil {
		kernel, err := m.cache.Kernel(ctx)
		if err != nil {
			return nil, err
		}
		dir, err := filepath.EvalSymlinks(kernel.Modules)
		if err != nil {
			return nil, err
		}
		if m.folder, err = share.Open("", dir, true); err != nil {
			return nil, err
		}
		m.release = kernel.Version
	}
	if release != m.release {
		return nil, syscall.ENOENT
	}
	return m.folder.Root(), nil
}

func (m *moduleFolders) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.folder == nil {
		return nil
	}
	return m.folder.Close()
}

// modulesOf is the module folder of a release: empty, if the cache has another.
type modulesOf struct {
	folders *moduleFolders
	release string
}

func (modulesOf) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o555, Nlink: 1}, nil
}

func (m modulesOf) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	folder, err := m.folders.open(ctx, m.release)
	if err != nil {
		return nil, fs.Attr{}, err
	}
	return folder.Lookup(ctx, name)
}

func (m modulesOf) List(ctx context.Context) ([]fs.Entry, error) {
	folder, err := m.folders.open(ctx, m.release)
	if errors.Is(err, syscall.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return folder.List(ctx)
}
