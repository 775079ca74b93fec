package ninep

import (
	"context"
	"errors"
	"syscall"

	"harness/fs"
)

// An Owner says whose a new file is to be. It is asked before the file is made.
type Owner func(ctx context.Context) (uid, gid uint32, err error)

// WithOwner returns the tree with an owner for all that is made in it. With nil,
// new files are the server's, which is root.
func (t Tree) WithOwner(owner Owner) Tree {
	t.owner = nil
	if owner != nil {
		t.owner = &owner
	}
	return t
}

// handover returns the change that gives a new file of that mode to the tree's
// owner, or nil if it needs none.
func (t Tree) handover(ctx context.Context, mode uint32) (*fs.Change, error) {
	if t.owner == nil {
		return nil, nil
	}
	uid, gid, err := (*t.owner)(ctx)
	if err != nil || uid == 0 && gid == 0 {
		return nil, err
	}
	change := &fs.Change{UID: &uid, GID: &gid}
	if mode&(syscall.S_ISUID|syscall.S_ISGID) != 0 { // a change of owner clears them
		change.Perm = new(mode &^ syscall.S_IFMT)
	}
	return change, nil
}

// Make implements fs.Maker.
func (t Tree) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	change, err := t.handover(ctx, spec.Mode)
	if err != nil {
		return nil, err
	}
	made, err := t.make(ctx, name, spec)
	if err != nil || change == nil {
		return made, err
	}
	if err := made.(Tree).SetAttr(ctx, *change); err != nil {
		return nil, errors.Join(err, t.Remove(ctx, name, spec.Mode&syscall.S_IFMT == syscall.S_IFDIR))
	}
	return made, nil
}

// Create implements fs.Creator. A file that is there already keeps its owner.
func (t Tree) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	change, err := t.handover(ctx, perm)
	if err != nil {
		return nil, nil, err
	}
	if change == nil {
		return t.create(ctx, name, flags, perm)
	}
	made, opened, err := t.create(ctx, name, flags|syscall.O_EXCL, perm)
	if errors.Is(err, syscall.EEXIST) && flags&syscall.O_EXCL == 0 {
		return t.create(ctx, name, flags, perm)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := opened.(fs.Changer).SetAttr(ctx, *change); err != nil {
		return nil, nil, errors.Join(err, opened.Close(), t.Remove(ctx, name, false))
	}
	return made, opened, nil
}
