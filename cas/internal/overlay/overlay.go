// Package overlay keeps the blocks written to a disk in one sparse file: a
// header, a map with two bits for each block, and each block at its own offset.
//
// The map reaches the file only after the data that it points to is durable,
// and is updated in place. However a write of it is torn, each block is left
// in its old state or its new one, and both are sound.
package overlay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
)

const (
	// BlockSize is the unit of copying on write.
	BlockSize = 4096

	magic    = "harness overlay 1\n"
	mapStart = BlockSize
)

// An Overlay may be synced at any time. The caller keeps Write and Zero apart
// from each other and from all that reads.
type Overlay struct {
	file      *os.File
	id        fileID
	freezer   *Freezer
	syncFile  durable.SyncFunc
	size      int64
	dataStart int64

	mu      sync.Mutex // between writers and Sync
	blocks  blockMap
	written bool // the file has unsynced data

	syncMu  sync.Mutex
	named   bool // the file's name is durable
	syncErr error
}

// Open opens or makes the overlay at path, for a disk of size bytes.
func Open(path string, size int64, syncFile durable.SyncFunc, freezer *Freezer) (*Overlay, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// After a crash the file may hold what was written but never synced.
	o := &Overlay{file: file, id: identify(info), freezer: freezer, syncFile: syncFile, size: size, blocks: newBlockMap(), written: true}
	o.dataStart = mapStart + blocksIn((blocksIn(size)+3)/4)*BlockSize
	if err := o.load(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return o, nil
}

func blocksIn(size int64) int64 { return (size + BlockSize - 1) / BlockSize }

func (o *Overlay) load() error {
	want := binary.BigEndian.AppendUint64([]byte(magic), uint64(o.size))
	header := make([]byte, len(want))
	if err := readPadded(o.file, header, 0); err != nil {
		return err
	}
	if bytes.Equal(header, want) {
		return o.loadMap()
	}
	if !bytes.Equal(header, make([]byte, len(header))) {
		return fault.Errorf(syscall.EINVAL, "%s is not an overlay of this version for a disk of %d bytes; check out a commit to discard it", o.file.Name(), o.size)
	}
	// The file is new, or was never synced.
	if err := o.writeAt(want, 0); err != nil {
		return err
	}
	return o.file.Truncate(o.dataStart + blocksIn(o.size)*BlockSize)
}

func (o *Overlay) loadMap() error {
	const sectorsPerRead = 128
	buf := make([]byte, sectorsPerRead*sectorSize)
	blocks := blocksIn(o.size)
	for first := int64(0); first < blocks; first += blocksPerSector {
		number := first / blocksPerSector
		if number%sectorsPerRead == 0 {
			if err := readPadded(o.file, buf, mapStart+number*sectorSize); err != nil {
				return err
			}
		}
		s := (*sector)(buf[number%sectorsPerRead*sectorSize:])
		if *s == (sector{}) {
			continue
		}
		for i := range min(blocksPerSector, blocks-first) {
			if state := s.get(i); state != Absent {
				o.blocks.set(first+i, state)
			}
		}
	}
	clear(o.blocks.changed)
	return nil
}

func (o *Overlay) writeAt(p []byte, off int64) error {
	if frozen := o.freezer.frozen(o.id); frozen != nil {
		frozen.preserve(off, int64(len(p)))
	}
	_, err := o.file.WriteAt(p, off)
	return err
}

func readPadded(file *os.File, p []byte, off int64) error {
	n, err := file.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		clear(p[n:])
		return nil
	}
	return err
}

// State says where a block's content is.
func (o *Overlay) State(block int64) State { return o.blocks.get(block) }

// Present counts the blocks that are not Absent.
func (o *Overlay) Present() int64 { return o.blocks.present }

// Read fills p from blocks whose state is Data.
func (o *Overlay) Read(p []byte, off int64) error {
	_, err := o.file.ReadAt(p, o.dataStart+off)
	if errors.Is(err, io.EOF) {
		return fault.Errorf(syscall.EIO, "%s has been cut short; check out a commit to discard it", o.file.Name())
	}
	return err
}

// Write stores p, which covers whole blocks wherever their state is not Data.
func (o *Overlay) Write(p []byte, off int64) error {
	if err := o.writeAt(p, o.dataStart+off); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written = true
	for block := off / BlockSize; block < blocksIn(off+int64(len(p))); block++ {
		o.blocks.set(block, Data)
	}
	return nil
}

// Zero makes whole blocks read as zeros.
func (o *Overlay) Zero(first, count int64) {
	// The hole only saves space: the map decides what is read.
	if o.freezer.frozen(o.id) == nil {
		_ = unix.Fallocate(int(o.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE,
			o.dataStart+first*BlockSize, count*BlockSize)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for block := first; block < first+count; block++ {
		o.blocks.set(block, Zero)
	}
}

// Sync makes all earlier changes durable. It takes no sync if there are none,
// one if only present blocks were rewritten, and else two.
func (o *Overlay) Sync() error {
	o.syncMu.Lock()
	defer o.syncMu.Unlock()
	if o.syncErr != nil {
		return o.syncErr
	}
	written, sectors := o.takeChanges()
	if written {
		if err := o.sync(); err != nil {
			return err
		}
	}
	if len(sectors) == 0 {
		return nil
	}
	for number, s := range sectors {
		if err := o.writeAt(s[:], mapStart+number*sectorSize); err != nil {
			o.returnChanges(sectors)
			return err
		}
	}
	return o.sync()
}

// A failed sync is final: the kernel may have dropped the pages, and would
// report success the next time.
func (o *Overlay) sync() error {
	err := o.syncFile(o.file)
	if err == nil && !o.named {
		err = durable.SyncDir(filepath.Dir(o.file.Name()))
		o.named = true
	}
	if err != nil {
		o.syncErr = fault.Errorf(syscall.EIO, "writes to the disk may have been lost: %v", err)
	}
	return o.syncErr
}

func (o *Overlay) takeChanges() (written bool, sectors map[int64]sector) {
	o.mu.Lock()
	defer o.mu.Unlock()
	sectors = make(map[int64]sector, len(o.blocks.changed))
	for number := range o.blocks.changed {
		sectors[number] = *o.blocks.sectors[number]
	}
	clear(o.blocks.changed)
	written, o.written = o.written, false
	return written, sectors
}

func (o *Overlay) returnChanges(sectors map[int64]sector) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for number := range sectors {
		o.blocks.changed[number] = true
	}
}

// Close does not sync.
func (o *Overlay) Close() error { return o.file.Close() }

// Remove closes and deletes the overlay. Freeing a large file takes the kernel a
// good part of a second, so that is left to a close after the commit has returned.
// Nor is a small one waited for: nobody misses its room, and freeing it may wait for the disk.
func (o *Overlay) Remove() error {
	const small, large = 1 << 20, 128 << 20
	err := os.Remove(o.file.Name())
	switch size := o.Present() * BlockSize; {
	case size < small:
		go func() { _ = o.file.Close() }()
	case size < large:
		return errors.Join(err, o.file.Close())
	default:
		time.AfterFunc(time.Second, func() { _ = o.file.Close() })
	}
	return err
}
