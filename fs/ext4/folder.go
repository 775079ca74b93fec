package ext4

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	smallFolderSize  = 16 << 10
	maxFolderSize    = 128 << 20
	maxFolderEntries = 2 << 20

	entryHeaderSize = 8
	folderTailSize  = 12
	folderTailType  = 0xde
)

type entry struct {
	name     string
	inode    uint32
	fileType uint32
}

// A folder is a whole listing. A hash index is passed over: its blocks look
// empty, and mke2fs makes large folders without one.
type folder struct {
	parent  uint32
	entries []entry // by name, without "." and ".."
}

func (f *folder) find(name string) (entry, bool) {
	at, ok := slices.BinarySearchFunc(f.entries, name, func(e entry, name string) int {
		return strings.Compare(e.name, name)
	})
	if !ok {
		return entry{}, false
	}
	return f.entries[at], true
}

// folderUnder lists a folder that was reached from parent. Refusing every
// parent but one is what keeps the tree free of cycles.
func (i *Image) folderUnder(ctx context.Context, n *inode, parent uint32) (*folder, error) {
	f, err := i.folder(ctx, n)
	if err == nil && f.parent != parent {
		return nil, damaged("folder %d is listed in folder %d but belongs in %d", n.number, parent, f.parent)
	}
	return f, err
}

func (i *Image) folder(ctx context.Context, n *inode) (*folder, error) {
	if n.size() > maxFolderSize {
		return nil, unsupported("folder %d is larger than %d MiB", n.number, maxFolderSize>>20)
	}
	cache := i.smallFolders
	if n.size() > smallFolderSize {
		cache = i.largeFolders
		// Callers that arrive together share one reading, and its memory.
		i.readingLargeFolder.Lock()
		defer i.readingLargeFolder.Unlock()
		if err := i.countLargeFolder(n); err != nil {
			return nil, err
		}
	}
	if f, ok := cache.Get(n.number); ok {
		return f, nil
	}
	entries, err := i.readEntries(ctx, n)
	if err != nil {
		return nil, err
	}
	f, err := newFolder(n.number, entries)
	if err == nil {
		cache.Add(n.number, f)
	}
	return f, err
}

// countLargeFolder stops folders that share their blocks from making the tree
// vastly larger than the disk.
func (i *Image) countLargeFolder(n *inode) error {
	if i.largeFoldersSeen[n.number] {
		return nil
	}
	if i.largeFoldersSize+n.size() > i.blockCount*i.blockSize {
		return damaged("folder %d and others hold more than fits on the disk", n.number)
	}
	i.largeFoldersSeen[n.number] = true
	i.largeFoldersSize += n.size()
	return nil
}

func newFolder(number uint32, entries []entry) (*folder, error) {
	if len(entries) < 2 || entries[0].name != "." || entries[0].inode != number || entries[1].name != ".." {
		return nil, damaged("folder %d does not start with its own . and ..", number)
	}
	f := &folder{parent: entries[1].inode, entries: entries[2:]}
	slices.SortFunc(f.entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	// Two names for a folder, at each of many levels, would be as good as a cycle.
	subfolders := map[uint32]bool{rootInode: true, number: true}
	for at, e := range f.entries {
		switch {
		case !fs.ValidName(e.name) || e.fileType == 0:
			return nil, damaged("folder %d has the impossible entry %q", number, e.name)
		case at > 0 && f.entries[at-1].name == e.name:
			return nil, damaged("folder %d lists %q twice", number, e.name)
		case e.fileType == syscall.S_IFDIR && subfolders[e.inode]:
			return nil, damaged("folder %d has a second name, %q in folder %d", e.inode, e.name, number)
		case e.fileType == syscall.S_IFDIR:
			subfolders[e.inode] = true
		}
	}
	return f, nil
}

func (i *Image) readEntries(ctx context.Context, n *inode) ([]entry, error) {
	var entries []entry
	data := make([]byte, i.blockSize)
	for block, end := int64(0), n.size()/i.blockSize; block < end; {
		r, err := i.runAt(n, block)
		if err != nil {
			return nil, err
		}
		for at := int64(0); r.hasData() && at < min(r.count, end-block); at++ {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if err := i.read(data, (r.start+at)*i.blockSize); err != nil {
				return nil, err
			}
			if entries, err = i.appendEntries(entries, n, data); err != nil {
				return nil, err
			}
		}
		block += r.count
	}
	return entries, nil
}

func (i *Image) appendEntries(entries []entry, n *inode, data []byte) ([]entry, error) {
	for rest := data; len(rest) > 0; {
		if len(rest) < entryHeaderSize {
			return nil, damaged("folder %d has an entry that is cut short", n.number)
		}
		number, length, nameEnd, code := le32(rest, 0), int(le16(rest, 4)), entryHeaderSize+int(rest[6]), rest[7]
		switch {
		case length < nameEnd || length > len(rest) || length%4 != 0:
			return nil, damaged("folder %d has an entry of length %d", n.number, length)
		case number != 0:
			entries = append(entries, entry{string(rest[entryHeaderSize:nameEnd]), number, entryType(code)})
		case i.checksums && code == folderTailType && len(rest) == folderTailSize:
			if n.seed.add(data[:len(data)-folderTailSize]) != checksum(le32(rest, entryHeaderSize)) {
				return nil, damaged("folder %d fails its checksum", n.number)
			}
		}
		rest = rest[length:]
	}
	if len(entries) > maxFolderEntries {
		return nil, unsupported("folder %d has more than %d entries", n.number, maxFolderEntries)
	}
	return entries, nil
}

// entryType returns the S_IFMT bits for an entry's type code, or 0.
func entryType(code byte) uint32 {
	types := [...]uint32{
		0, syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFCHR,
		syscall.S_IFBLK, syscall.S_IFIFO, syscall.S_IFSOCK, syscall.S_IFLNK,
	}
	if int(code) >= len(types) {
		return 0
	}
	return types[code]
}
