// Package ext4 reads an ext4 filesystem from a disk image, and lists the paths
// at which two images differ. It never writes to an image.
//
// The image is not trusted. Every number in it is checked before use, metadata
// checksums are verified, and damage gives EIO with a sentence. A folder opens
// only under the one parent that its ".." names, and under one name, so the
// tree is finite whatever the disk holds. Errors from the disk pass through.
//
// A journal that needs recovery is replayed in memory, so the tree is the one
// that the kernel would mount. A feature that this package cannot read is
// refused by name, also with EIO. So are a folder of more than 128 MiB or two
// million entries, and a journal with more than 262,144 blocks to replay.
package ext4

import (
	"errors"
	"io"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"harness/fs"
)

// Many images may be open at once, so the caches are small and start empty.
const (
	cachedBlocks       = 64
	cachedSmallFolders = 64
	cachedLargeFolders = 4
)

// An Image is a filesystem on a disk that no longer changes. It is safe for
// concurrent use and needs no closing.
type Image struct {
	superblock
	disk     io.ReaderAt
	replayed *replay // nil if the journal was clean
	root     *inode

	blocks *lru.Cache[int64, []byte]
	// Large folders have their own cache, so that a walk through their many
	// small subfolders does not push them out.
	smallFolders, largeFolders *lru.Cache[uint32, *folder]

	readingLargeFolder sync.Mutex // also guards the two below
	largeFoldersSeen   map[uint32]bool
	largeFoldersSize   int64
}

// Open reads the filesystem at the start of a disk of size bytes.
func Open(disk io.ReaderAt, size int64) (*Image, error) {
	i := &Image{
		disk:         disk,
		blocks:       newCache[int64, []byte](cachedBlocks),
		smallFolders: newCache[uint32, *folder](cachedSmallFolders),
		largeFolders: newCache[uint32, *folder](cachedLargeFolders),

		largeFoldersSeen: map[uint32]bool{},
	}
	var err error
	if i.superblock, err = i.readSuperblock(size); err != nil {
		return nil, err
	}
	if i.needsRecovery {
		if err := i.recoverJournal(size); err != nil {
			return nil, err
		}
	}
	if i.root, err = i.inodeOfType(rootInode, syscall.S_IFDIR); err != nil {
		return nil, err
	}
	return i, nil
}

// Root returns the root folder, which is marked as a Jail. Every node is Frozen,
// has its real inode number, and is an fs.XattrReader and an fs.Volume.
func (i *Image) Root() fs.Dir { return i.rootNode() }

func (i *Image) rootNode() *node { return &node{image: i, inode: i.root, parent: rootInode} }

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below 1
	return cache
}

// block returns a block of metadata, which the caller must not change.
func (i *Image) block(number int64) ([]byte, error) {
	if data, ok := i.blocks.Get(number); ok {
		return data, nil
	}
	if !i.holds(number, 1) {
		return nil, damaged("block %d is outside the filesystem", number)
	}
	data := make([]byte, i.blockSize)
	if err := i.read(data, number*i.blockSize); err != nil {
		return nil, err
	}
	i.blocks.Add(number, data)
	return data, nil
}

// read fills p from the disk as it is after recovery.
func (i *Image) read(p []byte, off int64) error {
	if err := i.readStored(p, off); err != nil || i.replayed == nil {
		return err
	}
	return i.patchFromJournal(p, off)
}

func (i *Image) readStored(p []byte, off int64) error {
	n, err := i.disk.ReadAt(p, off)
	switch {
	case n == len(p) && errors.Is(err, io.EOF):
		return nil
	case n < len(p) && (err == nil || err == io.EOF):
		return damaged("the disk ends early, at byte %d", off+int64(n))
	}
	return err
}

func damaged(format string, args ...any) error {
	return fs.Errorf(syscall.EIO, "the ext4 filesystem is damaged: "+format+"; e2fsck can repair a copy of the disk", args...)
}

func unsupported(format string, args ...any) error {
	return fs.Errorf(syscall.EIO, "cannot read this ext4 filesystem: "+format+"; read it from a running guest or with debugfs", args...)
}
