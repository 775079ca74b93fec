package remote

import (
	"errors"
	"os"
)

// A spool is a nameless file in the home, which never takes the store's last room.
type spool struct {
	file *os.File
	room func() error
	size int64
}

func (r *Remotes) newSpool() (*spool, error) {
	file, err := os.CreateTemp(r.dir, "spool")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spool{file: file, room: r.store.Room}, nil
}

func (s *spool) Write(p []byte) (int, error) {
	if err := s.room(); err != nil {
		return 0, err
	}
	n, err := s.file.Write(p)
	s.size += int64(n)
	return n, err
}

func (s *spool) close() { _ = s.file.Close() }
