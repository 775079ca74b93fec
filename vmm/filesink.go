package vmm

import (
	"errors"
	"os"
)

// A FileSink is a Sink on an ordinary file. It can't tell what was written, so
// it suits only a dump of all memory, or the first capture after a boot.
type FileSink struct {
	*os.File
	size int64
}

// NewFileSink makes the file, which holds only zeros.
func NewFileSink(path string, size int64) (FileSink, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return FileSink{}, err
	}
	if err := file.Truncate(size); err != nil {
		return FileSink{}, errors.Join(err, file.Close())
	}
	return FileSink{file, size}, nil
}

// Path implements Sink.
func (s FileSink) Path() string { return s.Name() }

// Written lists the whole file.
func (s FileSink) Written() []Extent { return []Extent{{Length: s.size}} }

// Reset implements Sink.
func (s FileSink) Reset() error { return errors.Join(s.Truncate(0), s.Truncate(s.size)) }
