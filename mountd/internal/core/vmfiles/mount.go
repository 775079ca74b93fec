// Package vmfiles is the private mount on which VMMs find their files: memory,
// read from the store a page at a time; a disk, whose writes go to an overlay;
// and a sink for memory dumps.
//
// The daemon never opens these files itself, since it would wait for itself.
package vmfiles

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/fuse"
	"harness/vmm"
)

// readAhead is how much memory one page fault loads. A restored guest touches
// pages all over, so more would mostly load what it never reads.
const readAhead = 16 << 10

// A Mount serves the files of all machines.
type Mount struct {
	dir    string
	store  *cas.Store
	server *fuse.Server

	mu     sync.Mutex
	files  map[string]*shared
	serial int
	disks  map[*disk]*cas.View
	sets   map[int64]*workingSet // by the size of memory
}

type shared struct {
	node  fs.Node
	users int
}

// Open mounts dir, clearing what a killed daemon left there.
func Open(dir string, store *cas.Store, log *slog.Logger) (*Mount, error) {
	if err := fuse.ClearStale(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	m := &Mount{dir: dir, store: store, files: map[string]*shared{}, disks: map[*disk]*cas.View{}, sets: map[int64]*workingSet{}}
	var err error
	// Root's VMMs run as users of their own. The home's mode keeps others out.
	m.server, err = fuse.Mount(dir, folder{m}, fuse.Options{
		Name: "harness-vm", AllowOther: os.Geteuid() == 0, MaxReadAhead: readAhead, Log: log})
	return m, err
}

// Close unmounts it.
func (m *Mount) Close() error { return m.server.Unmount() }

// Serve fills in the spec's files, and serves them until release is called.
func (m *Mount) Serve(spec *vmm.Spec, memory cas.Root, view *cas.View) (release func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serial++
	// Machines restored from the same memory open one inode, and so share its
	// pages in the host's cache.
	memoryName := fmt.Sprintf("memory-%s-%d", memory.Hash, memory.Size)
	diskName, sinkName := fmt.Sprint("disk-", m.serial), fmt.Sprint("sink-", m.serial)
	disk := newDisk(view)
	m.disks[disk] = view
	sink := &sink{path: filepath.Join(m.dir, sinkName), size: memory.Size, spillDir: filepath.Dir(spec.Dir)}
	nodes := map[string]fs.Node{memoryName: m.patient(memoryName, m.newMemoryFile(spec, memory)), diskName: disk, sinkName: sink}
	for name, node := range nodes {
		if m.files[name] == nil {
			m.files[name] = &shared{node: node}
		}
		m.files[name].users++
	}
	spec.Memory, spec.Disk, spec.Sink = filepath.Join(m.dir, memoryName), filepath.Join(m.dir, diskName), sink
	return func() {
		disk.detach()
		sink.detach()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.disks, disk)
		for name := range nodes {
			if m.files[name].users--; m.files[name].users == 0 {
				delete(m.files, name)
			}
		}
	}, nil
}

// Hold makes the reads and writes of a view's VMM wait, until resume names the
// view to serve from then on. With nil they fail.
func (m *Mount) Hold(view *cas.View) (resume func(*cas.View), err error) {
	var found *disk
	m.mu.Lock()
	for disk, first := range m.disks {
		if first == view {
			found = disk
		}
	}
	m.mu.Unlock()
	if found == nil {
		return nil, fs.Errorf(syscall.ESTALE, "that disk is not being served")
	}
	found.mu.Lock()
	return func(next *cas.View) {
		defer found.mu.Unlock()
		found.view = next
	}, nil
}

// A folder lists nothing, so that a backup of the home passes it by.
type folder struct{ m *Mount }

func (folder) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o755, Nlink: 2}, nil
}

func (folder) List(context.Context) ([]fs.Entry, error) { return nil, nil }

func (f folder) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	f.m.mu.Lock()
	file := f.m.files[name]
	f.m.mu.Unlock()
	if file == nil {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := file.node.Stat(ctx)
	return file.node, attr, err
}

func fileAttr(size int64, caching fs.Caching) fs.Attr {
	return fs.Attr{Mode: syscall.S_IFREG | 0o666, Nlink: 1, Size: size, Caching: caching}
}
