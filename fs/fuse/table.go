package fuse

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// A table holds all that the kernel has been told: its nodes, their places and
// what is open. Its lock is never held during a call to the tree.
type table struct {
	generation uint32
	calls      sync.WaitGroup

	mu       sync.RWMutex
	closed   bool
	lastID   uint64
	renames  uint64
	inodes   map[uint64]*inode
	files    map[uint64]*openFile
	listings map[uint64]*listing
	jails    map[uint64]uint64 // a number for each Jail, by the hash of its path
}

// An inode is one of the kernel's nodes. A place has just one, except that a
// Control file gets another at each lookup, since a write holds its node's lock,
// and so may a link.
type inode struct {
	id      uint64
	place   *place
	lookups uint64
	open    []*openFile

	link     linkText // never changes
	followed bool

	stretches atomic.Int64
}

func newTable(root fs.Dir, attr fs.Attr) *table {
	top := &inode{id: gofuse.FUSE_ROOT_ID, place: &place{node: root, attr: attr, users: 1}}
	return &table{
		generation: rand.Uint32(),
		lastID:     top.id,
		inodes:     map[uint64]*inode{top.id: top},
		files:      map[uint64]*openFile{},
		listings:   map[uint64]*listing{},
		jails:      map[uint64]uint64{},
	}
}

// enter begins a call, which must end with calls.Done.
func (t *table) enter(id uint64) (*inode, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	n := t.inodes[id]
	switch {
	case t.closed:
		return nil, syscall.ENOTCONN
	case n == nil:
		return nil, syscall.ESTALE
	}
	t.calls.Add(1)
	return n, nil
}

// shut refuses new calls, waits for the others, and returns what is left open.
func (t *table) shut() []*openFile {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.calls.Wait()

	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.files))
}

// placeOf is for the second node of a call, which the kernel holds meanwhile.
func (t *table) placeOf(id uint64) *place {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.inodes[id].place
}

// remember counts one lookup of name in dir, where the tree showed found.
func (t *table) remember(dir *place, name string, found view, link linkText) *inode {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := dir.child(name, found.attr)
	t.refresh(p, found)
	n := p.inode
	if link.known {
		link.size = len(p.contain(link.target))
	}
	if n == nil || found.attr.Type() == syscall.S_IFLNK && !n.shows(link) {
		t.lastID++
		n = &inode{id: t.lastID, place: p, link: link}
		t.inodes[n.id] = n
		p.users++
		if found.attr.Caching != fs.Control || found.attr.Type() == syscall.S_IFDIR {
			p.inode = n
		}
	}
	n.lookups++
	return n
}

func (t *table) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.inodes[id]
	if n == nil || id == gofuse.FUSE_ROOT_ID {
		return
	}
	if n.lookups -= min(lookups, n.lookups); n.lookups > 0 {
		return
	}
	delete(t.inodes, id)
	if n.place.inode == n {
		n.place.inode = nil
	}
	n.place.release()
}

// addFile keeps two Live files from sharing one page cache. If f is not the file
// that was looked up, its node loses its place, and f is refused while the node
// has another file open.
func (t *table) addFile(f *openFile) (id uint64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := f.inode.place; f.caching == fs.Live {
		clash := slices.ContainsFunc(f.inode.open, func(other *openFile) bool { return other.ino != f.ino })
		if !p.gone && (clash || f.ino != p.attr.Ino) {
			p.parent.evict(p.name)
		}
		if clash {
			return 0, false
		}
	}
	t.lastID++
	t.files[t.lastID] = f
	f.inode.open = append(f.inode.open, f)
	return t.lastID, true
}

// file is for a handle that a call names. The kernel keeps it open meanwhile.
func (t *table) file(id uint64) *openFile {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.files[id]
}

// borrowFiles returns the handles open on n, for a call that names none. Each
// stays open until its borrowed.Done.
func (t *table) borrowFiles(n *inode) []*openFile {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, f := range n.open {
		f.borrowed.Add(1)
	}
	return slices.Clone(n.open)
}

func (t *table) openForWriting(n *inode) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.ContainsFunc(n.open, (*openFile).writable)
}

// takeFile begins the call that closes a handle, which must end with
// calls.Done. After shut, the handle is not the caller's to close.
func (t *table) takeFile(id uint64) *openFile {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	if f == nil || t.closed {
		return nil
	}
	delete(t.files, id)
	f.inode.open = slices.DeleteFunc(f.inode.open, func(other *openFile) bool { return other == f })
	t.calls.Add(1)
	return f
}

func (t *table) addListing() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	t.listings[t.lastID] = &listing{}
	return t.lastID
}

func (t *table) listing(id uint64) *listing {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.listings[id]
}

func (t *table) dropListing(id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.listings, id)
}
