package vmfiles

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

const (
	// recordingTime is how long after a restore reads count as part of it.
	recordingTime = 2 * time.Second
	maxSets       = 16
)

// A memoryFile can't even be opened for writing. The host's cache, which VMMs
// share, would take a write or a truncation before the daemon heard of it.
type memoryFile struct {
	store *cas.Store
	root  cas.Root
	sweep *sweep // nil for a boot

	recording *recording
	until     time.Time // the recording's end
}

func memoryName(root cas.Root) string { return fmt.Sprintf("memory-%s-%d", root.Hash, root.Size) }

// newMemoryFile also tells the VMM what to load ahead. It is called with f.mu held.
func (f *Files) newMemoryFile(spec *vmm.Spec, root cas.Root) *memoryFile {
	file := &memoryFile{store: f.store, root: root}
	if root.Hash.IsZero() {
		return file // a boot
	}
	if f.sets[root.Size] == nil {
		if len(f.sets) == maxSets {
			clear(f.sets)
		}
		f.sets[root.Size] = &workingSet{pages: map[int64]struct{}{}}
	}
	spec.Prefetch, file.recording = f.sets[root.Size].begin()
	file.sweep = newSweep(root.Size, spec.Prefetch, func(part vmm.Extent) bool { return f.startReadingAhead(memoryName(root), part) })
	file.until = time.Now().Add(recordingTime)
	return file
}

func (f *memoryFile) Stat(context.Context) (fs.Attr, error) {
	return fileAttr(f.root.Size, fs.Frozen), nil
}

func (f *memoryFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY {
		return nil, syscall.EROFS
	}
	return fs.ReadHandle(memoryReader{f.store.OpenTree(f.root), f}), nil
}

type memoryReader struct {
	*cas.Tree
	file *memoryFile
}

func (r memoryReader) ReadAt(p []byte, off int64) (int, error) {
	if r.file.sweep != nil {
		r.file.sweep.note(off, int64(len(p)), time.Now())
	}
	n, err := r.Tree.ReadAt(p, off)
	if time.Now().Before(r.file.until) {
		r.file.recording.note(off, int64(n))
	}
	return n, err
}
