package sshd

import (
	"encoding/binary"
	"io"
	"syscall"

	"github.com/pkg/sftp"

	"harness/fs"
)

const maxHandles = 1024 // of one session

// holdHandle counts a handle, whose Close must take it off again.
func (f *files) holdHandle() error {
	if f.handles.Add(1) > maxHandles {
		f.handles.Add(-1)
		return syscall.EMFILE
	}
	return nil
}

func (f *files) Fileread(r *sftp.Request) (io.ReaderAt, error)  { return f.OpenFile(r) }
func (f *files) Filewrite(r *sftp.Request) (io.WriterAt, error) { return f.OpenFile(r) }

func (f *files) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	if err := f.holdHandle(); err != nil {
		return nil, err
	}
	handle, err := f.open(r)
	if err != nil {
		f.handles.Add(-1)
		return nil, status(err)
	}
	return openFile{f, handle}, nil
}

func (f *files) open(r *sftp.Request) (fs.Handle, error) {
	asked := r.Pflags()
	// Never O_APPEND: writes are served out of order, and bring their offsets.
	flags := syscall.O_RDONLY
	if writes := asked.Write || asked.Append; writes && asked.Read {
		flags = syscall.O_RDWR
	} else if writes {
		flags = syscall.O_WRONLY
	}
	if asked.Trunc {
		flags |= syscall.O_TRUNC
	}
	exclusive := asked.Creat && asked.Excl
	if exclusive {
		flags |= syscall.O_EXCL
	}
	if flags != syscall.O_RDONLY || asked.Creat {
		f.changed.Store(true)
	}
	at, err := walk(f.ctx, f.root, r.Filepath, !exclusive)
	creator, canCreate := at.parent.(fs.Creator)
	file, canOpen := at.node.(fs.File)
	switch {
	case err != nil:
		return nil, err
	case at.node == nil && !asked.Creat:
		return nil, syscall.ENOENT
	case at.node == nil && canCreate:
		_, handle, err := creator.Create(f.ctx, at.name, flags, creationPerm(r.Attrs))
		return handle, err
	case at.node != nil && exclusive:
		return nil, syscall.EEXIST
	case at.attr.Type() == syscall.S_IFDIR:
		return nil, syscall.EISDIR
	case !canOpen:
		return nil, syscall.EPERM
	}
	return file.Open(f.ctx, flags)
}

// creationPerm finds the mode among an open's attributes, whose flags the
// library drops. OpenSSH sends the mode first, then at most two times; a size
// in its place would begin with zeros.
func creationPerm(attrs []byte) uint32 {
	const umask = 0o022
	if len(attrs) == 4 || len(attrs) == 12 && binary.BigEndian.Uint32(attrs) != 0 {
		return binary.BigEndian.Uint32(attrs) & 0o777 &^ umask
	}
	return 0o666 &^ umask
}

type openFile struct {
	files  *files
	handle fs.Handle
}

func (o openFile) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, syscall.EINVAL
	}
	size, err := o.handle.Read(o.files.ctx, p, off)
	if err == nil && size < len(p) {
		return size, io.EOF
	}
	return size, status(err)
}

func (o openFile) WriteAt(p []byte, off int64) (int, error) {
	writer, ok := o.handle.(fs.Writer)
	if !ok || off < 0 {
		return 0, syscall.EINVAL
	}
	size, err := writer.Write(o.files.ctx, p, off)
	if err == nil && size < len(p) {
		err = syscall.ENOSPC
	}
	return size, status(err)
}

func (o openFile) Close() error {
	o.files.handles.Add(-1)
	return status(o.handle.Close())
}
