package overlay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A fileID names a file whatever it is renamed to.
type fileID struct{ device, inode uint64 }

func identify(info os.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}
}

// A Freezer lets overlay files be copied as they were at one instant, while
// they are written. Such a copy is what a kill at that instant would have left.
// The zero value has nothing frozen.
type Freezer struct {
	files atomic.Pointer[map[fileID]*Frozen]
}

// A Frozen is a file as it was. A block that is about to be overwritten, and has
// not been copied yet, is saved in a spill file first.
type Frozen struct {
	file     *os.File
	size     int64
	spillDir string
	admit    func(bytes int64) error

	mu     sync.Mutex
	copied int64    // all below this offset is needed no more
	saved  blockMap // Data is in spill; Zero was zeros
	spill  *os.File
	err    error
}

// Freeze freezes these files at once, until thaw. Admit decides whether
// spillDir has room. If it has none the copy fails, and the writer does not.
func (z *Freezer) Freeze(paths []string, spillDir string, admit func(bytes int64) error) (byPath map[string]*Frozen, thaw func(), err error) {
	byPath, files := map[string]*Frozen{}, map[fileID]*Frozen{}
	thaw = func() {
		z.files.Store(nil)
		for _, f := range byPath {
			f.Release()
		}
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			thaw()
			return nil, nil, err
		}
		f := &Frozen{file: file, spillDir: spillDir, admit: admit, saved: newBlockMap()}
		byPath[path] = f
		info, err := file.Stat()
		if err != nil {
			thaw()
			return nil, nil, err
		}
		f.size, files[identify(info)] = info.Size(), f
	}
	z.files.Store(&files)
	return byPath, thaw, nil
}

// frozen returns nil unless a copy of the file is still to be made.
func (z *Freezer) frozen(id fileID) *Frozen {
	if files := z.files.Load(); files != nil {
		return (*files)[id]
	}
	return nil
}

// preserve comes before a write to the file.
func (f *Frozen) preserve(off, n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var old [BlockSize]byte
	for block := max(off, f.copied) / BlockSize; block < blocksIn(min(off+n, f.size)) && f.err == nil; block++ {
		if f.saved.get(block) != Absent {
			continue
		}
		f.err = readPadded(f.file, old[:], block*BlockSize)
		if old == [BlockSize]byte{} {
			f.saved.set(block, Zero)
		} else if f.err == nil {
			f.saved.set(block, Data)
			f.err = f.save(old[:], block*BlockSize)
		}
	}
}

func (f *Frozen) save(block []byte, off int64) (err error) {
	if err := f.admit(BlockSize); err != nil {
		return err
	}
	if f.spill == nil {
		if f.spill, err = os.CreateTemp(f.spillDir, "spill-"); err != nil {
			return err
		}
		_ = os.Remove(f.spill.Name()) // The folder is the caller's to empty.
	}
	_, err = f.spill.WriteAt(block, off)
	return err
}

// CopyTo writes the file as it was to an empty one, with holes for its zeros. It works once.
func (f *Frozen) CopyTo(ctx context.Context, to *os.File) error {
	defer f.Release()
	buf, zeros := make([]byte, 64*BlockSize), make([]byte, BlockSize)
	for {
		data, off, err := f.next(buf)
		if errors.Is(err, io.EOF) {
			return to.Truncate(f.size)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		for start := 0; start < len(data); start += BlockSize {
			end := start
			for end < len(data) && !bytes.Equal(data[end:end+BlockSize], zeros) {
				end += BlockSize
			}
			if _, err := to.WriteAt(data[start:end], off+int64(start)); err != nil {
				return err
			}
			start = end
		}
	}
}

// next reads from the next block that has data. No hole is made in a frozen file,
// so what is a hole now was one then.
func (f *Frozen) next(buf []byte) (data []byte, off int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return nil, 0, f.err
	}
	off, err = f.file.Seek(f.copied, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || err == nil && off >= f.size {
		return nil, 0, io.EOF
	}
	off -= off % BlockSize
	if err == nil {
		err = readPadded(f.file, buf, off)
	}
	for i := int64(0); i < int64(len(buf)) && err == nil; i += BlockSize {
		switch block := buf[i : i+BlockSize]; f.saved.get((off + i) / BlockSize) {
		case Zero:
			clear(block)
		case Data:
			_, err = f.spill.ReadAt(block, off+i)
		case Absent:
		}
	}
	f.copied = off + int64(len(buf))
	return buf, off, err
}

// Release gives up the copy. It may be called more than once.
func (f *Frozen) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = os.ErrClosed
	_, _ = f.file.Close(), f.spill.Close() // Neither has anything to keep.
}
