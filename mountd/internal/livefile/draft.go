package livefile

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

// A Draft is new content for a place, under a hidden name beside it.
type Draft struct {
	folder ninep.Tree
	name   string // "" once it is published
	node   ninep.Tree
	handle fs.Handle
	Size   int64
	Sum    string // as in File
}

// Draft writes content into the guest. The caller discards what it gets.
func (p *Place) Draft(ctx context.Context, content io.Reader) (*Draft, error) {
	d := &Draft{folder: p.folder, name: ".harness-upload-" + rand.Text()}
	node, handle, err := p.folder.Create(ctx, d.name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	d.node, d.handle = node.(ninep.Tree), handle
	hash := sha256.New()
	target := io.NewOffsetWriter(writerAt{ctx, handle.(fs.Writer)}, 0)
	if d.Size, err = io.CopyBuffer(io.MultiWriter(target, hash), content, make([]byte, bufferSize)); err == nil {
		err = d.sync(ctx) // or a crash could leave the name with a part of the content
	}
	if err != nil {
		d.Discard(ctx)
		return nil, err
	}
	d.Sum = hex.EncodeToString(hash.Sum(nil))
	return d, nil
}

func (d *Draft) sync(ctx context.Context) error { return d.handle.(fs.Syncer).Sync(ctx) }

type writerAt struct {
	ctx    context.Context
	handle fs.Writer
}

func (w writerAt) WriteAt(p []byte, off int64) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		if n, err = w.handle.Write(w.ctx, p[written:], off+int64(written)); n == 0 && err == nil {
			err = io.ErrShortWrite
		}
		written += n
	}
	return written, err
}

// Publish durably moves the draft to a place, and makes the folders that lead there.
// It takes over the owner and the permissions of the file that it replaces.
func (d *Draft) Publish(ctx context.Context, to *Place) error {
	perm := uint32(0o644)
	change := fs.Change{Perm: &perm}
	if to.Exists() {
		perm, change.UID, change.GID = to.Attr.Mode&0o7777, &to.Attr.UID, &to.Attr.GID
	}
	if err := d.node.SetAttr(ctx, change); err != nil {
		return err
	}
	folder, err := to.makeWay(ctx)
	if err != nil {
		return err
	}
	if err := d.folder.Rename(ctx, d.name, folder, to.name); err != nil {
		return err
	}
	d.name = ""
	// The rename changed the file's inode, so ext4 commits its journal up to there.
	return errors.Join(d.sync(ctx), d.close())
}

func (d *Draft) close() error {
	handle := d.handle
	if handle == nil {
		return nil
	}
	d.handle = nil
	return handle.Close()
}

// Discard removes a draft that was not published, even if ctx has ended.
func (d *Draft) Discard(ctx context.Context) {
	_ = d.close()
	if d.name != "" {
		_ = d.folder.Remove(context.WithoutCancel(ctx), d.name, false)
	}
}
