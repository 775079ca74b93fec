// Package vmfiles is the private mount on which VMMs find their files: memory,
// read from the store a page at a time; a disk, whose writes go to an overlay;
// and a sink for memory dumps.
//
// The daemon opens these files only through fuse.WithoutDevices, or it could wait for itself.
package vmfiles

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

// Files is the folder that holds the files of all machines.
type Files struct {
	dir   string
	store *cas.Store

	readingAhead atomic.Int32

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

// New returns files whose paths are under dir, and mounts nothing.
func New(dir string, store *cas.Store) *Files {
	return &Files{dir: dir, store: store, files: map[string]*shared{}, disks: map[*disk]*cas.View{}, sets: map[int64]*workingSet{}}
}

// Serve fills in the spec's files, and serves them until release is called.
func (f *Files) Serve(spec *vmm.Spec, memory cas.Root, view *cas.View) (release func(), err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serial++
	// Machines restored from the same memory open one inode, and so share its
	// pages in the host's cache.
	memoryName := memoryName(memory)
	diskName, sinkName := fmt.Sprint("disk-", f.serial), fmt.Sprint("sink-", f.serial)
	disk := newDisk(view)
	f.disks[disk] = view
	sink := &sink{path: filepath.Join(f.dir, sinkName), size: memory.Size, spillDir: filepath.Dir(spec.Dir)}
	nodes := map[string]fs.Node{memoryName: f.patient(memoryName, f.newMemoryFile(spec, memory)), diskName: disk, sinkName: sink}
	for name, node := range nodes {
		if f.files[name] == nil {
			f.files[name] = &shared{node: node}
		}
		f.files[name].users++
	}
	spec.Memory, spec.Disk, spec.Sink = filepath.Join(f.dir, memoryName), filepath.Join(f.dir, diskName), sink
	return func() {
		disk.detach()
		sink.detach()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.disks, disk)
		for name := range nodes {
			if f.files[name].users--; f.files[name].users == 0 {
				delete(f.files, name)
			}
		}
	}, nil
}

func (f *Files) diskOf(view *cas.View) *disk {
	f.mu.Lock()
	defer f.mu.Unlock()
	for disk, served := range f.disks {
		if served == view {
			return disk
		}
	}
	return nil
}

// Refused is closed once a view that was opened with O_NONBLOCK has had no room
// for a write. It takes no more from that VMM. For a view not served it is nil.
func (f *Files) Refused(view *cas.View) <-chan struct{} {
	if disk := f.diskOf(view); disk != nil {
		return disk.refused
	}
	return nil
}

// Hold makes the reads and writes of a view's VMM wait, until resume names the
// view to serve from then on. With nil they fail.
func (f *Files) Hold(view *cas.View) (resume func(*cas.View), err error) {
	found := f.diskOf(view)
	if found == nil {
		return nil, fs.Errorf(syscall.ESTALE, "that disk is not being served")
	}
	found.mu.Lock()
	return func(next *cas.View) {
		defer found.mu.Unlock()
		found.view = next
		f.mu.Lock()
		defer f.mu.Unlock()
		if _, served := f.disks[found]; served {
			f.disks[found] = next
		}
	}, nil
}

// Stat implements fs.Dir.
func (*Files) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o755, Nlink: 2}, nil
}

// List lists nothing, so that a backup of the home passes the folder by.
func (*Files) List(context.Context) ([]fs.Entry, error) { return nil, nil }

// Lookup implements fs.Dir.
func (f *Files) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	f.mu.Lock()
	file := f.files[name]
	f.mu.Unlock()
	if file == nil {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := file.node.Stat(ctx)
	return file.node, attr, err
}

func fileAttr(size int64, caching fs.Caching) fs.Attr {
	return fs.Attr{Mode: syscall.S_IFREG | 0o666, Nlink: 1, Size: size, Caching: caching}
}
