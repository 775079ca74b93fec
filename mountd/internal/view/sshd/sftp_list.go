package sshd

import (
	"io"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/pkg/sftp"

	"harness/fs"
)

func (f *files) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	at, err := f.find(r.Filepath, false)
	return info{path.Base(r.Filepath), at.attr}, err
}

func (f *files) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	at, err := f.find(r.Filepath, true)
	if err != nil || r.Method == "Stat" {
		return info{path.Base(r.Filepath), at.attr}, err
	}
	dir, ok := at.node.(fs.Dir)
	if !ok || at.attr.Type() != syscall.S_IFDIR {
		return nil, syscall.ENOTDIR
	}
	entries, err := dir.List(f.ctx)
	if err == nil {
		err = f.holdHandle()
	}
	if err != nil {
		return nil, status(err)
	}
	l := &listing{files: f, dir: dir}
	for _, entry := range entries {
		// A client that copies a folder would take a name like ../x as a path.
		if fs.ValidName(entry.Name) {
			l.entries = append(l.entries, entry)
		}
	}
	return l, nil
}

// A listing looks its entries up as they are asked for.
type listing struct {
	files   *files
	dir     fs.Dir
	entries []fs.Entry
}

func (l *listing) ListAt(infos []os.FileInfo, offset int64) (int, error) {
	entries := l.entries[min(offset, int64(len(l.entries))):]
	if entries = entries[:min(len(entries), len(infos))]; len(entries) == 0 {
		return 0, io.EOF
	}
	for i, entry := range entries {
		_, attr, err := l.dir.Lookup(l.files.ctx, entry.Name)
		if err != nil {
			// It is gone, or is a mount point; the rest are still wanted.
			attr = fs.Attr{Mode: entry.Type, Mtime: time.Unix(0, 0)}
		}
		infos[i] = info{entry.Name, attr}
	}
	return len(entries), nil
}

func (l *listing) Close() error {
	l.files.handles.Add(-1)
	return nil
}

// An info is a node as an os.FileInfo, and a list of just that.
type info struct {
	name string
	attr fs.Attr
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.attr.Size }
func (i info) Mode() os.FileMode  { return (&sftp.FileStat{Mode: i.attr.Mode}).FileMode() }
func (i info) ModTime() time.Time { return i.attr.Mtime }
func (i info) IsDir() bool        { return i.attr.Type() == syscall.S_IFDIR }
func (i info) Sys() any           { return nil }
func (i info) Uid() uint32        { return i.attr.UID }
func (i info) Gid() uint32        { return i.attr.GID }

func (i info) ListAt(infos []os.FileInfo, offset int64) (int, error) {
	if offset > 0 {
		return 0, io.EOF
	}
	return copy(infos, []os.FileInfo{i}), io.EOF
}
