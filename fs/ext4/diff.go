package ext4

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// An Extent is a range of bytes on a disk.
type Extent struct{ Offset, Length int64 }

// A Change is a path, such as "/root/note", that was added ('A'), modified ('M')
// or deleted ('D').
type Change struct {
	Kind byte
	Path string
}

// Diff returns the changes that lead from a to b, sorted by path. The extents
// must cover every byte at which the two disks differ, and may cover more. If a
// is nil, everything below the root is added.
//
// A path is modified when its type, mode, owner, extended attributes, content,
// link target or device number differs. Times, link counts and inode numbers do
// not count: a change of atime or ctime alone is no change, nor is a file that
// was rewritten with the same content and has only a new mtime. A folder is
// listed when it is added or deleted or its own mode, owner or attributes
// changed, not because its entries did. A rename is a deletion and an addition,
// of all descendants too. Every name of a modified file is listed.
//
// The cost follows the changed blocks and the folders that lead to them. But
// ext4 has no pointers from a file to its folders or from a block to its file.
// For a file modified in place, and for a block changed under an unchanged inode,
// Diff searches nearby first, and at worst reads all folders or all inodes.
// Filesystems of different layouts are compared by a walk of both.
//
// The answer is exact for filesystems that e2fsck accepts. Of a damaged one, Diff
// notices only the damage that it reads. It gives up with EIO on a list that would
// take more than 512 MiB, which is some three million paths.
func Diff(ctx context.Context, a, b *Image, changed []Extent) ([]Change, error) {
	d := &differ{a: a, b: b, budget: newBudget(a, b), verdicts: map[[2]uint32]bool{}}
	root := pair{b: b.rootNode()}
	if a != nil {
		root.a = a.rootNode()
		d.changed = changedBlocks(a, b, changed)
		if err := d.narrow(ctx); err != nil {
			return nil, err
		}
		if err := d.compare(ctx, root); err != nil {
			return nil, err
		}
	} else {
		d.pending = append(d.pending, root)
	}
	// A list in place of recursion holds one listing at a time, at any depth.
	for len(d.pending) > 0 {
		last := len(d.pending) - 1
		next := d.pending[last]
		d.pending = d.pending[:last]
		if err := d.compareEntries(ctx, next); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(d.changes, func(x, y Change) int { return strings.Compare(x.Path, y.Path) })
	return d.changes, nil
}

type differ struct {
	a, b    *Image
	changed spans
	budget  *budget
	// Where both images give a name the same inode, only these inodes need a
	// look: those that may differ, and the folders above them. Nil means all.
	relevant map[uint32]bool
	verdicts map[[2]uint32]bool // whether two inodes are alike, so that each pair is read once
	buffers  [2][]byte
	pending  []pair // folders whose entries are yet to be compared
	changes  []Change
}

// A pair is what each image has at a path, or nil. The root's path is empty.
type pair struct {
	path string
	a, b *node
}

// narrow sets d.relevant, if an inode's number means the same in both images.
func (d *differ) narrow(ctx context.Context) error {
	if same, err := sameLayout(d.a, d.b, d.changed); !same {
		return err
	}
	touched, err := touchedInodes(ctx, d.a, d.b, d.changed, d.budget)
	if err != nil {
		return err
	}
	s := newSearch(d.b, d.budget)
	for _, t := range touched {
		if t.b.isFolder() {
			s.addFolder(t.b.number)
			continue
		}
		alike, err := d.alike(ctx, t.a, t.b)
		if err != nil {
			return err
		}
		if !alike {
			s.addFile(t.b)
		}
	}
	d.relevant, err = s.run(ctx)
	return err
}

func (d *differ) compare(ctx context.Context, p pair) error {
	var kind byte
	switch {
	case p.a == nil:
		kind = 'A'
	case p.b == nil:
		kind = 'D'
	default:
		alike, err := d.alike(ctx, p.a.inode, p.b.inode)
		if err != nil {
			return err
		}
		if !alike {
			kind = 'M'
		}
	}
	descend := p.a.isFolder() || p.b.isFolder()
	if descend {
		d.pending = append(d.pending, p)
	}
	if kind != 0 {
		d.changes = append(d.changes, Change{Kind: kind, Path: cmp.Or(p.path, "/")})
	}
	if descend || kind != 0 {
		return d.budget.keep(len(p.path))
	}
	return nil
}

func (d *differ) compareEntries(ctx context.Context, p pair) error {
	before, err := d.entries(ctx, p.a)
	if err != nil {
		return err
	}
	after, err := d.entries(ctx, p.b)
	if err != nil {
		return err
	}
	for len(before) > 0 || len(after) > 0 {
		var x, y entry
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].name < after[0].name:
			x, before = before[0], before[1:]
		case len(before) == 0 || after[0].name < before[0].name:
			y, after = after[0], after[1:]
		default:
			x, y, before, after = before[0], after[0], before[1:], after[1:]
		}
		if x == y && d.relevant != nil && !d.relevant[x.inode] {
			continue
		}
		if err := d.compareEntry(ctx, p, x, y); err != nil {
			return err
		}
	}
	return nil
}

// compareEntry compares two entries of one name, of which one may be zero.
func (d *differ) compareEntry(ctx context.Context, parent pair, x, y entry) (err error) {
	if err := d.budget.spend(ctx, 1); err != nil {
		return err
	}
	p := pair{path: parent.path + "/" + cmp.Or(x.name, y.name)}
	if x.inode != 0 {
		if p.a, err = parent.a.child(x); err != nil {
			return err
		}
	}
	if y.inode != 0 {
		if p.b, err = parent.b.child(y); err != nil {
			return err
		}
	}
	return d.compare(ctx, p)
}

func (d *differ) entries(ctx context.Context, n *node) ([]entry, error) {
	if !n.isFolder() {
		return nil, nil
	}
	f, err := n.folder(ctx)
	if err != nil {
		return nil, err
	}
	return f.entries, d.budget.spend(ctx, n.inode.size()/n.image.blockSize)
}

func (n *node) isFolder() bool { return n != nil && n.inode.isFolder() }
