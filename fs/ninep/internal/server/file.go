package server

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hugelgupf/p9/fsimpl/templatefs"
	"github.com/hugelgupf/p9/linux"
	"github.com/hugelgupf/p9/p9"

	"harness/fs"
)

const blockSize = 4096

// A file adapts a node to p9.File, for one fid. It holds nothing that needs
// closing, since the library closes a file again with each extended attribute.
type file struct {
	templatefs.NoopFile // for the calls that the session serves
	templatefs.IsDir    // the library reads and writes no other open file
	session             *session
	open                atomic.Pointer[openFile]

	mu      sync.Mutex
	link    link
	listing []fs.Entry
}

// A link says where a file is. The root has no parent.
type link struct {
	parent *file
	name   string
	at     *place // nil after a rename

	moved   time.Time // when it, or a folder above it, was last renamed
	rehomed bool      // it has changed folders
}

// Attach implements p9.Attacher.
func (s *session) Attach() (p9.File, error) {
	attr, err := s.Root.Stat(s.ctx)
	if err != nil {
		return nil, s.refuse(err)
	}
	root := place{seed: s.seed}.below("", s.Root, attr)
	return &file{session: s, link: link{at: &root}}, nil
}

// refuse returns err in the one form whose number the library leaves alone.
func (s *session) refuse(err error) error {
	if err == nil {
		return nil
	}
	return linux.Errno(s.failure(err))
}

func (f *file) child(name string, at place) *file {
	return &file{session: f.session, link: link{parent: f, name: name, at: &at}}
}

func (f *file) where() link {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.link
}

// locate returns the file's place, which it looks up again after a rename.
func (f *file) locate(ctx context.Context) (place, error) {
	link := f.where()
	if link.at != nil {
		return *link.at, nil
	}
	dir, err := link.parent.locate(ctx)
	if err != nil {
		return place{}, err
	}
	return dir.lookup(ctx, link.name)
}

// do runs one of the library's calls at the file's place.
func (f *file) do(call func(context.Context, place) error) error {
	at, err := f.locate(f.session.ctx)
	if err == nil {
		err = call(f.session.ctx, at)
	}
	return f.session.refuse(err)
}

// Renamed is called for a file that has moved, and for all files below it.
func (f *file) Renamed(parent p9.File, name string) {
	old, folder := f.where(), parent.(*file)
	rehomed := old.rehomed || old.parent != folder && !slices.Equal(old.parent.path(), folder.path())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.link = link{parent: folder, name: name, moved: time.Now(), rehomed: rehomed}
}

// Lock answers session.fileOf.
func (f *file) Lock(tag int, _ p9.LockType, _ p9.LockFlags, _, _ uint64, _ string) (p9.LockStatus, error) {
	if r := f.session.request(uint16(tag)); r != nil {
		r.found = f
	}
	return p9.LockStatusOK, nil
}

// Walk only clones: the library takes each real step with WalkGetAttr.
func (f *file) Walk([]string) ([]p9.QID, p9.File, error) {
	return nil, &file{session: f.session, link: f.where()}, nil
}

func (f *file) WalkGetAttr(names []string) (qids []p9.QID, to p9.File, valid p9.AttrMask, attr p9.Attr, err error) {
	if len(names) == 0 {
		_, valid, attr, err = f.GetAttr(p9.AttrMaskAll)
		return nil, &file{session: f.session, link: f.where()}, valid, attr, err
	}
	err = f.do(func(ctx context.Context, dir place) error {
		at, err := dir.lookup(ctx, names[0])
		if err == nil {
			qids, to, attr = []p9.QID{at.qid(at.attr)}, f.child(names[0], at), at.describe(ctx, at.attr)
		}
		return err
	})
	return qids, to, basicAttrs(), attr, err
}

func (f *file) GetAttr(p9.AttrMask) (p9.QID, p9.AttrMask, p9.Attr, error) {
	ctx := f.session.ctx
	node, at, release, err := subject[fs.Node](ctx, f)
	defer release()
	var attr fs.Attr
	if err == nil {
		attr, err = node.Stat(ctx)
	}
	if err == nil && attr.Type() != at.attr.Type() {
		err = syscall.ESTALE
	}
	if err != nil {
		return p9.QID{}, p9.AttrMask{}, p9.Attr{}, f.session.refuse(err)
	}
	return at.qid(attr), basicAttrs(), at.describe(ctx, attr), nil
}

func (f *file) change(ctx context.Context, change fs.Change) error {
	changer, at, release, err := subject[fs.Changer](ctx, f)
	defer release()
	switch {
	case at.attr.Caching == fs.Control && at.attr.Type() != syscall.S_IFDIR:
		return nil // a shell's > truncates, and editors restore the mode
	case change == fs.Change{}:
		return nil
	case err != nil:
		return err
	}
	return changer.SetAttr(ctx, change)
}

// subject returns the file's handle if it is a T, or else its node.
func subject[T any](ctx context.Context, f *file) (it T, at place, release func(), err error) {
	if open := f.open.Load(); open.hold() {
		if handle, ok := open.handle.(T); ok {
			return handle, open.at, open.release, nil
		}
		open.release()
	}
	at, err = f.locate(ctx)
	it, ok := at.node.(T)
	if err == nil && !ok {
		err = at.refusal()
	}
	return it, at, func() {}, err
}

func (f *file) Readlink() (target string, err error) {
	err = f.do(func(ctx context.Context, at place) (err error) {
		target, err = f.follow(ctx, at)
		return err
	})
	return target, err
}

func (f *file) StatFS() (p9.FSStat, error) {
	const v9fsMagic = 0x01021997
	capacity := fs.Capacity{BlockSize: blockSize}
	err := f.do(func(ctx context.Context, at place) (err error) {
		if volume, ok := at.node.(fs.Volume); ok {
			capacity, err = volume.StatFS(ctx)
		}
		return err
	})
	return p9.FSStat{
		Type: v9fsMagic, BlockSize: capacity.BlockSize, NameLength: 255,
		Blocks: capacity.Blocks, BlocksFree: capacity.FreeBlocks, BlocksAvailable: capacity.AvailableBlocks,
		Files: capacity.Files, FilesFree: capacity.FreeFiles,
	}, err
}

func basicAttrs() p9.AttrMask {
	valid := p9.AttrMaskAll
	valid.BTime, valid.Gen, valid.DataVersion = false, false, false
	return valid
}

func splitTime(t time.Time) (seconds, nanoseconds uint64) {
	if t.IsZero() {
		return 0, 0
	}
	return uint64(t.Unix()), uint64(t.Nanosecond())
}
