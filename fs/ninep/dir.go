package ninep

import (
	"context"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// maxListing bounds a listing as it is sent: 760,000 names of 20 bytes.
const maxListing = 32 << 20

// Lookup implements fs.Dir.
func (t Tree) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	child, err := t.child(name)
	if err == nil {
		err = t.checkUse(ctx, false)
	}
	if err != nil {
		return nil, fs.Attr{}, err
	}
	attr, err := child.Stat(ctx)
	if err != nil {
		return nil, fs.Attr{}, err
	}
	return child, attr, nil
}

// List implements fs.Dir. It leaves out invalid and repeated names.
func (t Tree) List(ctx context.Context) (entries []fs.Entry, err error) {
	if err := t.checkUse(ctx, false); err != nil {
		return nil, err
	}
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		return c.visitFolder(ctx, t.path, sharedHold, func(dir spot) (err error) {
			if err := c.tell(ctx, dir.request(wire.Tlopen).U32(syscall.O_RDONLY), dir.fid); err != nil {
				return err
			}
			entries, err = c.list(ctx, dir.fid)
			return err
		})
	})
	return entries, err
}

func (c *Client) list(ctx context.Context, dir *fid) ([]fs.Entry, error) {
	var entries []fs.Entry
	var page wire.Page
	seen := map[string]bool{}
	for total := 0; total < maxListing; total += page.Size {
		body, err := c.call(ctx, dir.request(wire.Treaddir).U64(page.Next).U32(uint32(c.payload())), dir)
		if err != nil {
			return nil, err
		}
		if page = body.Page(); body.Err() != nil {
			return nil, body.Err()
		}
		for _, entry := range page.Entries {
			if !seen[entry.Name] {
				seen[entry.Name] = true
				entries = append(entries, entry)
			}
		}
		// Serve fills its pages, so one with room to spare is the last.
		if page.Size+wire.MaxEntrySize <= c.payload() {
			return entries, nil
		}
		dir.needsClunk.Store(true) // frees the server's copy of a long listing
	}
	return nil, fs.Errorf(syscall.EOVERFLOW, "the folder's listing is over %d MiB; list it inside the guest", maxListing>>20)
}

func (t Tree) make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	child, err := t.childToChange(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(spec.Target) >= syscall.PathMax {
		return nil, syscall.ENAMETOOLONG
	}
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		defer c.cache.drop(t.path, child.path)
		return c.visitFolder(ctx, t.path, sharedHold, func(dir spot) error {
			return c.tell(ctx, makeRequest(dir.fid, name, spec).U32(wire.NoID), dir.fid)
		})
	})
	if err != nil {
		return nil, err
	}
	return child, nil
}

func makeRequest(dir *fid, name string, spec fs.Spec) wire.Message {
	switch spec.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return dir.request(wire.Tmkdir).Text(name).U32(spec.Mode &^ syscall.S_IFMT)
	case syscall.S_IFLNK:
		return dir.request(wire.Tsymlink).Text(name).Text(spec.Target)
	default:
		return dir.request(wire.Tmknod).Text(name).U32(spec.Mode).U32(unix.Major(spec.Rdev)).U32(unix.Minor(spec.Rdev))
	}
}

// Remove implements fs.Remover.
func (t Tree) Remove(ctx context.Context, name string, isDir bool) error {
	child, err := t.childToChange(ctx, name)
	if err != nil {
		return err
	}
	var flags uint32
	if isDir {
		flags = wire.RemoveDir
	}
	return t.source.use(ctx, func(ctx context.Context, c *Client) error {
		defer c.cache.drop(t.path, child.path)
		return c.visitFolder(ctx, t.path, exclusiveHold, func(dir spot) error {
			return c.tell(ctx, dir.request(wire.Tunlinkat).Text(name).U32(flags), dir.fid)
		})
	})
}

// Rename implements fs.Renamer.
func (t Tree) Rename(ctx context.Context, name string, to fs.Node, newName string) error {
	destination, ok := to.(interface{ tree() Tree })
	if !ok {
		return syscall.EXDEV
	}
	if _, err := t.childToChange(ctx, name); err != nil {
		return err
	}
	if _, err := destination.tree().childToChange(ctx, newName); err != nil {
		return err
	}
	return t.visitPair(ctx, to, exclusiveHold, func(ctx context.Context, c *Client, dir, newDir spot) error {
		if newDir.attr.Type() != syscall.S_IFDIR {
			return syscall.ENOTDIR
		}
		if dir.fid == newDir.fid && name == newName { // the server agrees without looking
			_, err := c.bind(ctx, dir.fid, t.path+"/"+name)
			return err
		}
		defer c.cache.dropAll()
		return c.tell(ctx, dir.request(wire.Trenameat).Text(name).U32(newDir.id).Text(newName), dir.fid, newDir.fid)
	})
}

// Link implements fs.Linker.
func (t Tree) Link(ctx context.Context, name string, existing fs.Node) (fs.Node, error) {
	child, err := t.childToChange(ctx, name)
	if err != nil {
		return nil, err
	}
	err = t.visitPair(ctx, existing, sharedHold, func(ctx context.Context, c *Client, dir, file spot) error {
		defer c.cache.drop(t.path, child.path)
		return c.tell(ctx, dir.request(wire.Tlink).U32(file.id).Text(name), dir.fid, file.fid)
	})
	if err != nil {
		return nil, err
	}
	return child, nil
}

// visitPair walks to this folder and to a node that has the same client.
func (t Tree) visitPair(ctx context.Context, node fs.Node, hold int64, use func(context.Context, *Client, spot, spot) error) error {
	embedder, ok := node.(interface{ tree() Tree })
	if !ok {
		return syscall.EXDEV
	}
	other := embedder.tree()
	// Two calls of Root may stand for one guest. The sources are never held at
	// once, as they may share a lock.
	var theirs *Client
	if other.source != t.source {
		if err := other.source.use(ctx, func(_ context.Context, c *Client) error { theirs = c; return nil }); err != nil {
			return err
		}
	}
	return t.source.use(ctx, func(ctx context.Context, c *Client) error {
		if theirs != nil && theirs != c {
			return syscall.EXDEV
		}
		return c.visitFolder(ctx, t.path, hold, func(dir spot) error {
			if other.path == t.path {
				return use(ctx, c, dir, dir)
			}
			second, err := c.walk(ctx, other.path)
			if err != nil {
				return err
			}
			defer c.fids.put(second.fid)
			return use(ctx, c, dir, second)
		})
	})
}
