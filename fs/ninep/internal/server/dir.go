package server

import (
	"context"
	"slices"
	"syscall"

	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// Open is reached only for a folder.
func (f *file) Open(p9.OpenFlags) (qid p9.QID, ioUnit uint32, err error) {
	err = f.do(func(_ context.Context, at place) error {
		qid = at.qid(at.attr)
		return nil
	})
	return qid, 0, err
}

// FSync is reached only for a folder.
func (f *file) FSync() error {
	return f.do(func(ctx context.Context, at place) error {
		if syncer, ok := at.node.(fs.Syncer); ok {
			return syncer.Sync(ctx)
		}
		return nil
	})
}

// Readdir pages through a listing that is taken when offset is 0.
func (f *file) Readdir(offset uint64, count uint32) (page p9.Dirents, err error) {
	err = f.do(func(ctx context.Context, at place) error {
		listing, err := f.list(ctx, at, offset == 0)
		room := int(count)
		for ; offset < uint64(len(listing)); offset++ {
			entry := listing[offset]
			if room -= wire.EntryOverhead + len(entry.Name); room < 0 {
				break
			}
			attr := fs.Attr{Mode: entry.Type, Ino: entry.Ino}
			page = append(page, p9.Dirent{
				QID: at.below(entry.Name, nil, attr).qid(attr), Offset: offset + 1, Name: entry.Name,
				Type: p9.QIDType(entry.Type >> 12), // on the wire this is d_type
			})
		}
		if room < 0 && len(page) == 0 {
			return syscall.EINVAL // an empty page would mean the end
		}
		return err
	})
	return page, err
}

func (f *file) list(ctx context.Context, at place, afresh bool) ([]fs.Entry, error) {
	f.mu.Lock()
	listing := f.listing
	f.mu.Unlock()
	if listing != nil && !afresh {
		return listing, nil
	}
	dir, ok := at.node.(fs.Dir)
	if !ok {
		return nil, syscall.ENOTDIR
	}
	listing, err := dir.List(ctx)
	if err != nil {
		return nil, err
	}
	listing = slices.DeleteFunc(slices.Clone(listing), func(entry fs.Entry) bool { return !fs.ValidName(entry.Name) })
	defer f.session.ration.noteListing(f)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listing = listing
	return listing, nil
}

// Create gets the request's tag in place of a group; see session.create.
func (f *file) Create(name string, mode p9.OpenFlags, perm p9.FileMode, _ p9.UID, tag p9.GID) (created p9.File, qid p9.QID, ioUnit uint32, err error) {
	r, flags := f.session.request(uint16(tag)), int(mode&wire.OpenFlags)
	err = f.do(func(_ context.Context, dir place) error {
		creator, err := folder[fs.Creator](dir, name)
		if err != nil {
			return err
		}
		if r == nil {
			return syscall.ECANCELED
		}
		node, handle, err := creator.Create(r.ctx, name, flags, uint32(perm.Permissions()))
		if err != nil {
			return err
		}
		opened, ok := handle.(fs.Node)
		if !ok {
			opened = node
		}
		attr, err := opened.Stat(f.session.ctx)
		if err != nil {
			_ = handle.Close()
			return err
		}
		at := dir.below(name, node, attr)
		child := f.child(name, at)
		created, qid = child, at.qid(attr)
		return f.session.adopt(r.fid, child, newOpenFile(handle, at, flags))
	})
	return created, qid, 0, err
}

func (f *file) Mkdir(name string, perm p9.FileMode, _ p9.UID, _ p9.GID) (p9.QID, error) {
	return f.make(name, fs.Spec{Mode: syscall.S_IFDIR | uint32(perm.Permissions())})
}

func (f *file) Symlink(target, name string, _ p9.UID, _ p9.GID) (p9.QID, error) {
	return f.make(name, fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: target})
}

func (f *file) Mknod(name string, mode p9.FileMode, major, minor uint32, _ p9.UID, _ p9.GID) (p9.QID, error) {
	return f.make(name, fs.Spec{Mode: uint32(mode), Rdev: unix.Mkdev(major, minor)})
}

func (f *file) make(name string, spec fs.Spec) (qid p9.QID, err error) {
	err = f.do(func(ctx context.Context, dir place) error {
		maker, err := folder[fs.Maker](dir, name)
		if err != nil {
			return err
		}
		node, err := maker.Make(ctx, name, spec)
		if err != nil {
			return err
		}
		attr, err := node.Stat(ctx)
		if err != nil { // it was made all the same
			attr = fs.Attr{Mode: spec.Mode}
		}
		qid = dir.below(name, node, attr).qid(attr)
		return nil
	})
	return qid, err
}

func (f *file) Link(existing p9.File, name string) error {
	return f.do(func(ctx context.Context, dir place) error {
		linker, err := folder[fs.Linker](dir, name)
		if err != nil {
			return err
		}
		source, err := existing.(*file).locate(ctx)
		if err == nil {
			_, err = linker.Link(ctx, name, source.node)
		}
		return err
	})
}

func (f *file) RenameAt(name string, newDir p9.File, newName string) error {
	return f.do(func(ctx context.Context, dir place) error {
		renamer, err := folder[fs.Renamer](dir, name)
		if err != nil {
			return err
		}
		destination, err := newDir.(*file).locate(ctx)
		if err != nil {
			return err
		}
		to, err := folder[fs.Node](destination, newName)
		if err != nil {
			return err
		}
		if err := f.session.climbs.awaitVacant(ctx, dir, name); err != nil {
			return err
		}
		return renamer.Rename(ctx, name, to, newName)
	})
}

func (f *file) UnlinkAt(name string, flags uint32) error {
	return f.session.refuse(f.unlink(f.session.ctx, name, flags&wire.RemoveDir != 0))
}

func (f *file) unlink(ctx context.Context, name string, isDir bool) error {
	dir, err := f.locate(ctx)
	if err != nil {
		return err
	}
	remover, err := folder[fs.Remover](dir, name)
	if err != nil {
		return err
	}
	return remover.Remove(ctx, name, isDir)
}

// remove removes the file itself.
func (f *file) remove(ctx context.Context) error {
	at, err := f.locate(ctx)
	if err != nil {
		return err
	}
	link := f.where()
	if link.parent == nil {
		return syscall.EBUSY
	}
	return link.parent.unlink(ctx, link.name, at.attr.Type() == syscall.S_IFDIR)
}
