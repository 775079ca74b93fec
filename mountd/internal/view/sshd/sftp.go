package sshd

import (
	"context"
	"errors"
	"io"
	"path"
	"sync/atomic"
	"syscall"

	"github.com/pkg/sftp"

	"harness/fs"
)

// files answers SFTP requests from a tree.
type files struct {
	ctx     context.Context // the session's
	root    fs.Dir
	home    string
	handles atomic.Int64
	changed atomic.Bool
}

func serveSFTP(ctx context.Context, guest Guest, channel io.ReadWriteCloser) error {
	root, err := guest.Files(ctx)
	if err != nil {
		return err
	}
	f := &files{ctx: ctx, root: root, home: guest.Home()}
	if home, err := f.find(f.home, true); err != nil || home.attr.Type() != syscall.S_IFDIR {
		f.home = "/"
	}
	handlers := sftp.Handlers{FileGet: f, FilePut: f, FileCmd: f, FileList: f}
	if err := sftp.NewRequestServer(channel, handlers, sftp.WithStartDirectory(f.home)).Serve(); !errors.Is(err, io.EOF) {
		return err
	}
	// scp waits for the session's end, so what it has copied is durable when it exits.
	if syncer, ok := root.(fs.Syncer); ok && f.changed.Load() {
		return syncer.Sync(context.WithoutCancel(ctx))
	}
	return nil
}

// status reduces an error to its kind, which is all that SFTP can carry. The
// library would take a wrapped io.EOF for the end of a file.
func status(err error) error {
	if err == nil {
		return nil
	}
	return fs.Errno(err)
}

// find is walk for what must exist.
func (f *files) find(path string, follow bool) (place, error) {
	at, err := walk(f.ctx, f.root, path, follow)
	if err == nil && at.node == nil {
		err = syscall.ENOENT
	}
	return at, status(err)
}

// RealPath lets the last name be missing, as OpenSSH's server does.
func (f *files) RealPath(name string) (string, error) {
	if !path.IsAbs(name) {
		name = f.home + "/" + name
	}
	at, err := walk(f.ctx, f.root, name, true)
	return at.path, status(err)
}

func (f *files) Readlink(path string) (string, error) {
	at, err := f.find(path, false)
	if err != nil {
		return "", err
	}
	target, err := readlink(f.ctx, at)
	return target, status(err)
}

func (f *files) Filecmd(r *sftp.Request) error {
	f.changed.Store(true)
	switch r.Method {
	case "Setstat":
		return status(f.setstat(r))
	case "Mkdir":
		return status(f.make(r.Filepath, fs.Spec{Mode: syscall.S_IFDIR | 0o755}))
	case "Symlink":
		return status(f.make(r.Target, fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: r.Filepath}))
	case "Remove", "Rmdir":
		return status(f.remove(r.Filepath, r.Method == "Rmdir"))
	case "Link":
		return status(f.link(r.Filepath, r.Target))
	case "Rename":
		if _, err := f.find(r.Target, false); err == nil {
			return syscall.EEXIST
		}
		return f.PosixRename(r)
	}
	return sftp.ErrSSHFxOpUnsupported
}

// parentOf returns a path's folder as the interface that is to change it.
func parentOf[T any](f *files, path string) (folder T, at place, err error) {
	if at, err = walk(f.ctx, f.root, path, false); err != nil {
		return folder, at, err
	}
	folder, ok := at.parent.(T)
	if !ok {
		return folder, at, syscall.EPERM
	}
	return folder, at, nil
}

func (f *files) make(path string, spec fs.Spec) error {
	folder, at, err := parentOf[fs.Maker](f, path)
	if err == nil {
		_, err = folder.Make(f.ctx, at.name, spec)
	}
	return err
}

func (f *files) remove(path string, dir bool) error {
	folder, at, err := parentOf[fs.Remover](f, path)
	if err != nil {
		return err
	}
	return folder.Remove(f.ctx, at.name, dir)
}

func (f *files) link(existing, path string) error {
	source, err := f.find(existing, false)
	if err != nil {
		return err
	}
	folder, at, err := parentOf[fs.Linker](f, path)
	if err == nil {
		_, err = folder.Link(f.ctx, at.name, source.node)
	}
	return err
}

func (f *files) PosixRename(r *sftp.Request) error {
	f.changed.Store(true)
	folder, from, err := parentOf[fs.Renamer](f, r.Filepath)
	if err != nil {
		return status(err)
	}
	destination, to, err := parentOf[fs.Node](f, r.Target)
	if err != nil {
		return status(err)
	}
	return status(folder.Rename(f.ctx, from.name, destination, to.name))
}

func (f *files) setstat(r *sftp.Request) error {
	flags, stat := r.AttrFlags(), r.Attributes()
	if stat == nil {
		return syscall.EINVAL
	}
	at, err := f.find(r.Filepath, true)
	if err != nil {
		return err
	}
	changer, ok := at.node.(fs.Changer)
	if !ok {
		return syscall.EPERM
	}
	var change fs.Change
	if flags.Size {
		change.Size = new(int64(stat.Size))
	}
	if flags.UidGid {
		change.UID, change.GID = &stat.UID, &stat.GID
	}
	if flags.Permissions {
		change.Perm = new(stat.Mode & 0o7777)
	}
	if flags.Acmodtime {
		change.Atime, change.Mtime = new(stat.AccessTime()), new(stat.ModTime())
	}
	return changer.SetAttr(f.ctx, change)
}

func (f *files) StatVFS(r *sftp.Request) (*sftp.StatVFS, error) {
	at, err := f.find(r.Filepath, true)
	if err != nil {
		return nil, err
	}
	volume, ok := at.node.(fs.Volume)
	if !ok {
		return nil, sftp.ErrSSHFxOpUnsupported
	}
	c, err := volume.StatFS(f.ctx)
	return &sftp.StatVFS{
		Bsize: uint64(c.BlockSize), Frsize: uint64(c.BlockSize), Blocks: c.Blocks, Bfree: c.FreeBlocks, Bavail: c.AvailableBlocks,
		Files: c.Files, Ffree: c.FreeFiles, Favail: c.FreeFiles, Namemax: 255,
	}, status(err)
}
