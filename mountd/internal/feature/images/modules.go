package images

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/feature/share"
)

// retryAfter spaces out the attempts to get modules that the cache lacks.
const retryAfter = time.Minute

// moduleFolders opens a kernel's modules when a guest first looks for one.
type moduleFolders struct {
	cache image.Cache

	mu      sync.Mutex
	kernels map[string]*kernelModules // by release
}

// kernelModules has a lock of its own, so that a download holds up only the
// guests that run that kernel.
type kernelModules struct {
	mu     sync.Mutex
	folder *share.Folder
	failed time.Time
}

func (m *moduleFolders) of(release string) *kernelModules {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kernels == nil {
		m.kernels = map[string]*kernelModules{}
	}
	if m.kernels[release] == nil {
		m.kernels[release] = &kernelModules{}
	}
	return m.kernels[release]
}

func (m *moduleFolders) open(ctx context.Context, release string) (fs.Dir, error) {
	k := m.of(release)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.folder != nil {
		return k.folder.Root(), nil
	}
	if time.Since(k.failed) < retryAfter {
		return nil, syscall.ENOENT
	}
	dir, err := m.cache.Modules(ctx, release)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		k.failed = time.Now()
		return nil, syscall.ENOENT
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if k.folder, err = share.Open("", dir, true); err != nil {
		return nil, err
	}
	return k.folder.Root(), nil
}

func (m *moduleFolders) close() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.kernels {
		k.mu.Lock()
		if k.folder != nil {
			err = errors.Join(err, k.folder.Close())
		}
		k.mu.Unlock()
	}
	return err
}

// modulesOf is the module folder of a release: empty, if the host can't get that kernel.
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
