package share

import (
	"context"
	"syscall"

	"harness/fs"
)

type changeable interface {
	fs.Node
	fs.Changer
}

// A hostHandle is a handle of fs/local.
type hostHandle interface {
	changeable
	fs.Handle
	fs.Writer
	fs.Syncer
	fs.Allocator
}

// A sharedHandle is an open file of a share. The kernel refuses to write to one
// that was opened for reading, but not to change its attributes.
type sharedHandle struct {
	host  hostHandle
	share *Folder
}

func (s *Folder) guard(ctx context.Context, handle fs.Handle, flags int) (fs.Handle, error) {
	host := handle.(hostHandle)
	if writes(flags) {
		if err := dropSetID(ctx, host); err != nil {
			_ = host.Close()
			return nil, err
		}
	}
	return sharedHandle{host, s}, nil
}

// dropSetID does before a write what the kernel does for everyone but root.
func dropSetID(ctx context.Context, f changeable) error {
	attr, err := f.Stat(ctx)
	if err != nil || attr.Mode&setID == 0 || attr.Type() != syscall.S_IFREG {
		return err
	}
	return f.SetAttr(ctx, fs.Change{Perm: new(attr.Mode &^ setID)})
}

func (s *Folder) setAttr(ctx context.Context, f changeable, c fs.Change) error {
	if s.readOnly {
		return syscall.EROFS
	}
	if c.Size != nil {
		if err := dropSetID(ctx, f); err != nil {
			return err
		}
	}
	if c.Perm != nil {
		c.Perm = new(*c.Perm &^ setID)
	}
	// tar and cp -a set owners as a matter of course, and would fail on a refusal.
	c.UID, c.GID = nil, nil
	return f.SetAttr(ctx, c)
}

func (h sharedHandle) Stat(ctx context.Context) (fs.Attr, error) { return asRoots(h.host.Stat(ctx)) }
func (h sharedHandle) Sync(ctx context.Context) error            { return h.host.Sync(ctx) }
func (h sharedHandle) Close() error                              { return h.host.Close() }

func (h sharedHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	return h.host.Read(ctx, p, off)
}

func (h sharedHandle) Write(ctx context.Context, p []byte, off int64) (int, error) {
	return h.host.Write(ctx, p, off)
}

func (h sharedHandle) Allocate(ctx context.Context, mode uint32, off, size int64) error {
	return h.host.Allocate(ctx, mode, off, size)
}

func (h sharedHandle) SetAttr(ctx context.Context, c fs.Change) error {
	return h.share.setAttr(ctx, h.host, c)
}
