// Package spool holds a stream on the host's disk until all of it has come.
package spool

import (
	"errors"
	"io"
	"os"
)

// A File has no name, so nothing is left of it after a crash.
type File struct {
	file *os.File
	room func() error
	size int64
}

// New makes one in a folder. It asks room before each write, so that it never takes the store's last.
func New(dir string, room func() error) (*File, error) {
	file, err := os.CreateTemp(dir, "spool")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{file: file, room: room}, nil
}

func (f *File) Write(p []byte) (int, error) {
	if err := f.room(); err != nil {
		return 0, err
	}
	n, err := f.file.Write(p)
	f.size += int64(n)
	return n, err
}

// Size is how much has been written.
func (f *File) Size() int64 { return f.size }

// Reader reads what has been written.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f.file, 0, f.size) }

// Close frees its space.
func (f *File) Close() { _ = f.file.Close() }
