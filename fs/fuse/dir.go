package fuse

import (
	"cmp"
	"context"
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// Whoever lists a larger folder seldom wants the attributes of all its entries.
const maxLookAhead = 4096

// A listing is an open folder. It keeps its entries until it is rewound, so an
// offset is an index that later changes to the folder can't shift.
type listing struct {
	mu      sync.Mutex
	entries []gofuse.DirEntry
}

func (h *handler) OpenDir(cancel <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "opendir", func(_ *call, dir *inode) error {
		out.Fh = h.table.addListing()
		if h.table.lastAttr(dir.place).Caching == fs.Frozen {
			out.OpenFlags = gofuse.FOPEN_CACHE_DIR | gofuse.FOPEN_KEEP_CACHE
		}
		return nil
	})
}

func (h *handler) ReleaseDir(in *gofuse.ReleaseIn) { h.table.dropListing(in.Fh) }

func (h *handler) ReadDir(cancel <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "list", func(c *call, dir *inode) error {
		entries, err := h.entries(c, dir.place, in)
		for i := in.Offset; i < uint64(len(entries)); i++ {
			if !out.AddDirEntry(entries[i]) {
				break
			}
		}
		return err
	})
}

// ReadDirPlus looks up only the entries that the kernel may then keep.
func (h *handler) ReadDirPlus(cancel <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "list", func(c *call, dir *inode) error {
		entries, err := h.entries(c, dir.place, in)
		// A numbered folder's entries may have fingerprints, and d_ino must agree with st_ino.
		attr := h.table.lastAttr(dir.place)
		lookAhead := attr.Caching == fs.Frozen && (len(entries) <= maxLookAhead || attr.Ino != 0)
		for i := in.Offset; i < uint64(len(entries)); i++ {
			entry, keep := entries[i], false
			var found view
			if lookAhead && fs.ValidName(entry.Name) {
				var err error
				found, err = h.table.lookup(c, dir.place, entry.Name)
				keep = err == nil && found.attr.Caching == fs.Frozen
			}
			if keep && found.attr.Fingerprint != 0 {
				entry.Ino = sharedNumber(found.attr)
			}
			slot := out.AddDirLookupEntry(entry)
			if slot == nil {
				break
			}
			if keep {
				h.replyEntry(c, dir.place, entry.Name, found, slot)
			}
		}
		return err
	})
}

func (h *handler) entries(ctx context.Context, dir *place, in *gofuse.ReadIn) (entries []gofuse.DirEntry, err error) {
	l := h.table.listing(in.Fh)
	l.mu.Lock()
	defer l.mu.Unlock()
	if in.Offset == 0 || l.entries == nil {
		l.entries, err = h.list(ctx, dir)
	}
	return l.entries, err
}

func (h *handler) list(ctx context.Context, dir *place) ([]gofuse.DirEntry, error) {
	at, err := h.table.resolve(ctx, dir)
	if err != nil {
		return nil, err
	}
	folder, ok := at.node.(fs.Dir)
	if !ok {
		return nil, syscall.ENOTDIR
	}
	listed, err := folder.List(ctx)
	if err != nil {
		return nil, err
	}
	parent := cmp.Or(h.table.parent(dir), dir)
	entries := append(make([]gofuse.DirEntry, 0, len(listed)+2),
		gofuse.DirEntry{Name: ".", Mode: syscall.S_IFDIR, Ino: h.table.number(dir, at.attr.Ino)},
		gofuse.DirEntry{Name: "..", Mode: syscall.S_IFDIR, Ino: h.table.number(parent, h.table.lastAttr(parent).Ino)},
	)
	for _, entry := range listed {
		if fs.ValidName(entry.Name) {
			entries = append(entries, gofuse.DirEntry{Name: entry.Name, Mode: entry.Type, Ino: h.table.entryNumber(dir, entry)})
		}
	}
	return entries, nil
}

// FsyncDir reaches a tree that lets its folders be synced, or opened and synced.
// Others have no step between changing a name and keeping it.
func (h *handler) FsyncDir(cancel <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "fsync", func(c *call, dir *inode) error {
		at, err := h.table.resolve(c, dir.place)
		if syncer, ok := at.node.(fs.Syncer); ok && err == nil {
			return syncer.Sync(c)
		}
		file, ok := at.node.(fs.File)
		if !ok || at.attr.Caching == fs.Frozen {
			return err
		}
		handle, err := file.Open(c, syscall.O_RDONLY|syscall.O_DIRECTORY)
		if kind := fs.Errno(err); kind == syscall.EISDIR || kind == syscall.EINVAL {
			return nil
		} else if err != nil {
			return err
		}
		defer func() { _ = handle.Close() }()
		if syncer, ok := handle.(fs.Syncer); ok {
			return syncer.Sync(c)
		}
		return nil
	})
}
