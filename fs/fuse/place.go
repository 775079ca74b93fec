package fuse

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// A place is a path that the kernel knows. Only a rename through the mount
// moves one, so the chain of parents is always where the kernel believes the
// place to be. The table's lock guards every field.
type place struct {
	parent   *place
	name     string
	hash     uint64 // of the path
	children map[string]*place
	inode    *inode
	users    int // its inodes, and the places whose parent it is
	passage  passage

	node fs.Node // nil from a rename until it is looked up again
	attr fs.Attr // as of the last lookup
	gone bool    // removed, or replaced by something else
}

// A view is what was at a place when the table had seen so many renames.
type view struct {
	node    fs.Node
	attr    fs.Attr
	renames uint64
	gone    bool
}

// child returns the place for what has just been found at name.
func (p *place) child(name string, attr fs.Attr) *place {
	if old := p.children[name]; old != nil && standsFor(old.attr, attr) {
		return old
	}
	c := &place{}
	p.adopt(name, c)
	return c
}

// standsFor reports whether the kernel's node for old may go on to show now.
func standsFor(old, now fs.Attr) bool {
	switch {
	case old.Type() != now.Type():
		return false
	case now.Caching == fs.Control && old.Caching != fs.Frozen:
		return true
	case old.Caching != now.Caching:
		return false
	case now.Caching == fs.Frozen:
		return old.Ino == now.Ino && old.Size == now.Size && old.Mtime.Equal(now.Mtime)
	}
	// A replaced file may still be open, and must keep its own page cache.
	return now.Type() == syscall.S_IFDIR || old.Ino == now.Ino
}

func (p *place) adopt(name string, c *place) {
	p.evict(name)
	if p.children == nil {
		p.children = map[string]*place{}
	}
	p.children[name] = c
	p.users++
	c.parent, c.name = p, name
	c.walk(func(below *place) {
		below.node = nil
		below.hash = hashName(below.parent.hash, below.name)
		below.gone = p.gone
	})
}

func (p *place) evict(name string) {
	if old := p.children[name]; old != nil {
		delete(p.children, name)
		p.passage.orphans = later(p.passage.orphans, old.passage.climbed)
		old.walk(func(below *place) { below.node, below.gone = nil, true })
	}
}

func (p *place) walk(visit func(*place)) {
	visit(p)
	for _, c := range p.children {
		c.walk(visit)
	}
}

func (p *place) release() {
	for p.users--; p.users == 0; p.users-- {
		if p.parent.children[p.name] == p {
			delete(p.parent.children, p.name)
		}
		p = p.parent
	}
}

func (p *place) within(top *place) bool {
	for p != nil && p != top {
		p = p.parent
	}
	return p != nil
}

// jail returns the nearest Jail at or above p, or nil.
func (p *place) jail() *place {
	for p != nil && !p.attr.Jail {
		p = p.parent
	}
	return p
}

func (p *place) namesBelow(top *place) []string {
	var names []string
	for ; p != top && p.parent != nil; p = p.parent {
		names = append(names, p.name)
	}
	slices.Reverse(names)
	return names
}

// refresh is called with the lock held.
func (t *table) refresh(p *place, found view) {
	found.attr.Jail = found.attr.Type() == syscall.S_IFDIR && (found.attr.Jail || p.attr.Jail)
	p.attr = found.attr
	if found.attr.Caching == fs.Control && found.attr.Type() != syscall.S_IFDIR {
		p.inode = nil
	}
	// A node found during a rename may stand for the old path.
	if found.renames == t.renames && !p.gone {
		p.node = found.node
	}
	if _, known := t.jails[p.hash]; p.attr.Jail && !known {
		t.jails[p.hash] = uint64(len(t.jails)) + 1
	}
}

// resolve returns the tree's node for p, looking it up again if it has moved.
// The attributes are those of the last lookup, even with an error.
func (t *table) resolve(ctx context.Context, p *place) (view, error) {
	t.mu.RLock()
	known, parent, name := view{p.node, p.attr, t.renames, p.gone}, p.parent, p.name
	t.mu.RUnlock()
	switch {
	case known.gone:
		return known, syscall.ESTALE
	case known.node != nil:
		return known, nil
	}
	found, err := t.lookup(ctx, parent, name)
	if err != nil {
		return known, err
	}
	if found.attr.Type() != known.attr.Type() {
		return known, syscall.ESTALE
	}
	found.renames = known.renames
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh(p, found)
	return found, nil
}

func (t *table) lookup(ctx context.Context, dir *place, name string) (view, error) {
	at, err := t.resolve(ctx, dir)
	if err != nil {
		return view{}, err
	}
	folder, ok := at.node.(fs.Dir)
	if !ok {
		return view{}, syscall.ENOTDIR
	}
	node, attr, err := folder.Lookup(ctx, name)
	if err != nil {
		return view{}, err
	}
	return view{node: node, attr: attr, renames: at.renames}, checkType(attr)
}

// successor returns what now has the name of a place that is gone. A call that
// races with a rename onto its file must find the old file or the new.
func (t *table) successor(ctx context.Context, p *place) (view, error) {
	t.mu.RLock()
	parent, name := p.parent, p.name
	t.mu.RUnlock()
	return t.lookup(ctx, parent, name)
}

func (t *table) remove(dir *place, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir.evict(name)
}

func (t *table) move(from *place, name string, to *place, newName string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.renames++
	p := from.children[name]
	// The kernel never moves a folder into itself, but it may have meant one
	// that the tree has replaced meanwhile. A link gets a new node in its new
	// folder, since a walk that found it in the old one goes on from there.
	if p == nil || to.within(p) || p.attr.Type() == syscall.S_IFLNK && from != to {
		from.evict(name)
		to.evict(newName)
		return
	}
	delete(from.children, name)
	to.adopt(newName, p)
	from.release()
}

func (t *table) sameJail(a, b *place) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return a.jail() == b.jail()
}

func (t *table) parent(p *place) *place {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return p.parent
}

func (t *table) lastAttr(p *place) fs.Attr {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return p.attr
}

func (t *table) path(p *place) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return "/" + strings.Join(p.namesBelow(nil), "/")
}
