package tree

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"harness/fs"
)

// Many tools write a file by renaming a temporary one over it. Such files live
// in memory, within these limits.
const (
	maxTemporaryFiles = 256
	maxTemporaryBytes = 128 << 20
	temporaryLifetime = 10 * time.Minute
)

// A replaceable file takes the content of one that is renamed over it, and
// returns at once.
type replaceable interface {
	replace(content []byte) error
}

type temporaryName struct{ dir, name string }

type temporaryFiles struct {
	mu    sync.Mutex // guards the files' fields too
	files map[temporaryName]*temporaryFile
	// Those that outlive their time go to this folder of the host. moved has the newest of them.
	shelf string
	moved []movedFile
	// sweeper is set while there are files. sweeping is held, before mu, to put them on the shelf.
	sweeper  *time.Timer
	sweeping sync.Mutex
}

func newTemporaryFiles(shelf string) *temporaryFiles {
	return &temporaryFiles{files: map[temporaryName]*temporaryFile{}, shelf: shelf}
}

// A controlDir is a folder that also takes temporary files.
type controlDir struct {
	folder
	temporary *temporaryFiles
	key       string
}

func (d controlDir) control() controlDir { return d }

func (d controlDir) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	found := d.child(name)
	if found == nil {
		d.temporary.mu.Lock()
		if file := d.temporary.files[temporaryName{d.key, name}]; file != nil {
			found = file
		}
		d.temporary.mu.Unlock()
	}
	return withAttr(ctx, found)
}

func (d controlDir) List(ctx context.Context) ([]fs.Entry, error) {
	entries, err := d.folder.List(ctx)
	d.temporary.mu.Lock()
	defer d.temporary.mu.Unlock()
	for at := range d.temporary.files {
		if at.dir == d.key && !slices.ContainsFunc(entries, func(e fs.Entry) bool { return e.Name == at.name }) {
			entries = append(entries, fs.Entry{Name: at.name, Type: syscall.S_IFREG})
		}
	}
	return entries, err
}

func (d controlDir) Create(_ context.Context, name string, flags int, _ uint32) (fs.Node, fs.Handle, error) {
	at, taken := temporaryName{d.key, name}, d.child(name) != nil
	d.temporary.mu.Lock()
	defer d.temporary.mu.Unlock()
	switch {
	case taken || d.temporary.files[at] != nil:
		return nil, nil, syscall.EEXIST
	case len(d.temporary.files) >= maxTemporaryFiles:
		return nil, nil, syscall.ENOSPC
	}
	file := &temporaryFile{all: d.temporary, modified: time.Now()}
	d.temporary.files[at] = file
	d.temporary.sweepLater()
	return file, file.open(flags), nil
}

func (d controlDir) Remove(_ context.Context, name string, _ bool) error {
	at := temporaryName{d.key, name}
	d.temporary.mu.Lock()
	defer d.temporary.mu.Unlock()
	if d.temporary.files[at] == nil {
		return syscall.EPERM
	}
	delete(d.temporary.files, at)
	return nil
}

func (d controlDir) Rename(ctx context.Context, name string, to fs.Node, newName string) error {
	other, ok := to.(interface{ control() controlDir })
	if !ok {
		return syscall.EXDEV
	}
	existing := other.control().child(newName)
	target, replaces := existing.(replaceable)
	from := temporaryName{d.key, name}
	d.temporary.mu.Lock()
	file := d.temporary.files[from]
	if file == nil || existing != nil && !replaces {
		d.temporary.mu.Unlock()
		return syscall.EPERM
	}
	if !replaces {
		defer d.temporary.mu.Unlock()
		delete(d.temporary.files, from)
		d.temporary.files[temporaryName{other.control().key, newName}], file.touched = file, time.Now()
		return nil
	}
	content := slices.Clone(file.content)
	d.temporary.mu.Unlock()
	if exec, ok := target.(execFile); ok {
		target = exec.usedBy(ctx)
	}
	if err := target.replace(content); err != nil {
		return err
	}
	return d.Remove(ctx, name, false)
}

type temporaryFile struct {
	isFile
	all      *temporaryFiles
	content  []byte
	modified time.Time
	writers  int       // how many handles may write to it
	touched  time.Time // when it was last written, renamed, or opened or closed by one of them
}

func (f *temporaryFile) Stat(context.Context) (fs.Attr, error) {
	f.all.mu.Lock()
	defer f.all.mu.Unlock()
	return newAttr(syscall.S_IFREG|0o644, int64(len(f.content)), f.modified, fs.Control), nil
}

func (f *temporaryFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if err := truncateIfAsked(ctx, f, flags); err != nil {
		return nil, err
	}
	f.all.mu.Lock()
	defer f.all.mu.Unlock()
	return f.open(flags), nil
}

// open and countWriter are called with the lock held.
func (f *temporaryFile) open(flags int) temporaryHandle {
	f.countWriter(flags, 1)
	return temporaryHandle{f, flags}
}

func (f *temporaryFile) countWriter(flags, change int) {
	if writes(flags) {
		f.writers, f.touched = f.writers+change, time.Now()
	}
}

func truncateIfAsked(ctx context.Context, file fs.Changer, flags int) error {
	if flags&syscall.O_TRUNC == 0 {
		return nil
	}
	return file.SetAttr(ctx, fs.Change{Size: new(int64)})
}

func (f *temporaryFile) SetAttr(_ context.Context, change fs.Change) error {
	if change.Size == nil {
		return nil
	}
	f.all.mu.Lock()
	defer f.all.mu.Unlock()
	return f.resize(*change.Size)
}

func (f *temporaryFile) resize(size int64) error {
	room := int64(maxTemporaryBytes)
	for _, other := range f.all.files {
		if other != f {
			room -= int64(len(other.content))
		}
	}
	if size > room {
		return syscall.ENOSPC
	}
	kept := min(size, int64(len(f.content)))
	f.content, f.modified = append(f.content[:kept], make([]byte, size-kept)...), time.Now()
	return nil
}

type temporaryHandle struct {
	*temporaryFile
	flags int
}

func (h temporaryHandle) Read(_ context.Context, p []byte, off int64) (int, error) {
	h.all.mu.Lock()
	defer h.all.mu.Unlock()
	return copy(p, h.content[min(off, int64(len(h.content))):]), nil
}

func (h temporaryHandle) Write(_ context.Context, p []byte, off int64) (int, error) {
	h.all.mu.Lock()
	defer h.all.mu.Unlock()
	if h.flags&syscall.O_APPEND != 0 {
		off = int64(len(h.content))
	}
	h.touched = time.Now()
	if err := h.resize(max(off+int64(len(p)), int64(len(h.content)))); err != nil {
		return 0, err
	}
	return copy(h.content[off:], p), nil
}

func (temporaryHandle) Sync(context.Context) error { return nil }

func (h temporaryHandle) Close() error {
	h.all.mu.Lock()
	defer h.all.mu.Unlock()
	h.countWriter(h.flags, -1)
	return nil
}
