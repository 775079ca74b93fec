package object

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"harness/cas/internal/fault"
)

// A DamageError says that an object is missing or not what its hash says.
type DamageError struct {
	ID      ID
	Missing bool // from the index
}

func (e *DamageError) Error() string {
	if e.Missing {
		return e.ID.String() + " is missing from the store; check names the commits that need it"
	}
	return e.ID.String() + " is damaged in the store; check names the commits that need it"
}

func (e *DamageError) Unwrap() error { return syscall.EIO }

// Read returns the object's verified content, in buf. After an error buf is zero.
func (s *Store) Read(id ID, buf *[ChunkSize]byte) ([]byte, error) {
	tag := id.Key().tag()
	if content, ok := s.readAt(id, s.locations.get(tag), buf); ok {
		return content, nil
	}
	content, at, err := s.readIndexed(id, buf)
	if err == nil {
		s.locations.put(tag, at)
	}
	return content, err
}

// readAt tries a location that may be stale.
func (s *Store) readAt(id ID, at location, buf *[ChunkSize]byte) ([]byte, bool) {
	if !at.exists() {
		return nil, false
	}
	content, err := s.load(id.Level, at, buf)
	return content, err == nil && sha256.Sum256(content) == id.Hash
}

func (s *Store) readIndexed(id ID, buf *[ChunkSize]byte) ([]byte, location, error) {
	var tried location
	var loadErr error
	for {
		at, err := s.locate(id.Key())
		if err != nil {
			clear(buf[:])
			return nil, at, err
		}
		// GC may move the object between the lookup and the read, so a failure
		// counts only if the location still stands.
		if !at.exists() || at == tried {
			clear(buf[:])
			return nil, at, s.readFailure(id, at, loadErr)
		}
		var content []byte
		if content, loadErr = s.load(id.Level, at, buf); loadErr == nil && sha256.Sum256(content) == id.Hash {
			return content, at, nil
		}
		tried = at
	}
}

func (s *Store) readFailure(id ID, at location, cause error) error {
	if errors.Is(cause, syscall.EBADF) {
		return cause
	}
	if at.exists() && cause != nil && !isLoss(cause) {
		return fault.Errorf(syscall.EIO, "%s cannot be read: %w", id, cause)
	}
	s.damaged.add(id.Key())
	return &DamageError{ID: id, Missing: !at.exists()}
}

// isLoss tells bytes that are gone from a read that may work the next time.
func isLoss(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO)
}

// load returns unverified content, which is empty if it does not decode.
func (s *Store) load(level uint8, at location, buf *[ChunkSize]byte) ([]byte, error) {
	scratch := s.scratch.Get().(*scratch)
	defer s.scratch.Put(scratch)
	n, err := s.packs.ReadAt(scratch.stored[:at.length+labelSize], at.pack, at.offset)
	if n < int(at.length) {
		return nil, err
	}
	if next, nextAt, ok := parseLabel(scratch.stored[at.length:n], at); ok {
		s.locations.put(next, nextAt)
	}
	stored := scratch.stored[:at.length]
	if !isCompressed(level, at) {
		return buf[:copy(buf[:], stored)], nil
	}
	if !decompress(buf, stored) {
		return nil, nil
	}
	return buf[:], nil
}

type scratch struct {
	stored  [ChunkSize + labelSize]byte
	content [ChunkSize]byte
}

func (s *Store) holds(level uint8, at location, content []byte) bool {
	scratch := s.scratch.Get().(*scratch)
	defer s.scratch.Put(scratch)
	stored, err := s.load(level, at, &scratch.content)
	return err == nil && bytes.Equal(stored, content)
}

// Suspect reports whether a read has found the object damaged since Open.
func (s *Store) Suspect(id ID) bool { return s.damaged.has(id.Key()) }
