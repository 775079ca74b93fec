package server

import (
	"context"
	"hash/maphash"
	"slices"
	"syscall"

	"github.com/hugelgupf/p9/p9"

	"harness/fs"
)

// A place is a node and what follows from the path that led to it.
type place struct {
	node fs.Node
	attr fs.Attr // as it was found
	seed maphash.Seed
	path uint64 // a hash
	// If jailed, jail is the path of the nearest Jail, and names lead from there.
	jailed bool
	jail   uint64
	names  []string
}

// below returns the place of an entry of this folder.
func (p place) below(name string, node fs.Node, attr fs.Attr) place {
	type step struct {
		from uint64
		name string
	}
	child := place{node: node, attr: attr, seed: p.seed, path: maphash.Comparable(p.seed, step{p.path, name})}
	switch {
	case attr.Jail:
		child.jailed, child.jail = true, child.path
	case p.jailed:
		child.jailed, child.jail, child.names = true, p.jail, append(slices.Clip(p.names), name)
	}
	return child
}

func (p place) lookup(ctx context.Context, name string) (place, error) {
	dir, err := folder[fs.Dir](p, name)
	if err != nil {
		return place{}, err
	}
	node, attr, err := dir.Lookup(ctx, name)
	return p.below(name, node, attr), err
}

// folder returns the node as a T that can be asked about name.
func folder[T any](p place, name string) (dir T, err error) {
	const maxName = 255
	dir, ok := p.node.(T)
	switch {
	case p.attr.Type() != syscall.S_IFDIR:
		err = syscall.ENOTDIR
	case len(name) > maxName:
		err = syscall.ENAMETOOLONG
	case !fs.ValidName(name):
		err = syscall.EINVAL
	case !ok:
		err = p.refusal()
	}
	return dir, err
}

// refusal is the error for a change that the node does not support.
func (p place) refusal() error {
	if p.attr.Caching == fs.Frozen {
		return syscall.EROFS
	}
	return syscall.EPERM
}

// qid names the node to the client. Outside a Jail an inode number is trusted,
// and passed on as it is. Inside, it may only make hard links of one Jail's
// files: were two folders or links the same to the client's kernel, it would
// resolve ".." from the wrong place.
//
// The version is always 0, the mark of a file whose content must not be cached.
func (p place) qid(attr fs.Attr) p9.QID {
	type identity struct {
		path, ino uint64
		kind      uint32
	}
	qid := p9.QID{Path: attr.Ino}
	id := identity{path: p.path, kind: attr.Type()}
	switch {
	case attr.Type() == syscall.S_IFDIR:
		qid.Type = p9.TypeDir
	case attr.Type() == syscall.S_IFLNK:
		qid.Type = p9.TypeSymlink
	case attr.Ino != 0:
		id.path, id.ino = p.jail, attr.Ino
	}
	if p.jailed || attr.Ino == 0 {
		qid.Path = maphash.Comparable(p.seed, id) | 1<<63
	}
	return qid
}

func (p place) readlink(ctx context.Context) (string, error) {
	link, ok := p.node.(fs.Link)
	if !ok {
		return "", syscall.EINVAL
	}
	target, err := link.Readlink(ctx)
	if err != nil {
		return "", err
	}
	if p.jailed {
		target = fs.ContainTarget(p.names[:max(len(p.names)-1, 0)], target)
	}
	if len(target) >= syscall.PathMax {
		return "", syscall.ENAMETOOLONG
	}
	return target, nil
}

// describe returns attr as the client is to see it.
func (p place) describe(ctx context.Context, attr fs.Attr) p9.Attr {
	if p.jailed && attr.Type() == syscall.S_IFLNK {
		// A link that cannot be read can still be listed and removed.
		if target, err := p.readlink(ctx); err == nil {
			attr.Size = int64(len(target))
		}
	}
	described := p9.Attr{
		Mode: p9.FileMode(attr.Mode), UID: p9.UID(attr.UID), GID: p9.GID(attr.GID),
		NLink: p9.NLink(attr.Nlink), RDev: p9.Dev(attr.Rdev),
		Size: uint64(attr.Size), BlockSize: blockSize, Blocks: uint64(attr.Blocks),
	}
	described.ATimeSeconds, described.ATimeNanoSeconds = splitTime(attr.Atime)
	described.MTimeSeconds, described.MTimeNanoSeconds = splitTime(attr.Mtime)
	described.CTimeSeconds, described.CTimeNanoSeconds = splitTime(attr.Ctime)
	return described
}
