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
	key := id.Key()
	if at := s.locations.get(key); at.exists() {
		if content, err := s.load(id.Level, at, buf); err == nil && sha256.Sum256(content) == id.Hash {
			return content, nil
		}
	}
	content, at, err := s.readIndexed(id, buf)
	if err == nil {
		s.locations.put(key, at)
	}
	return content, err
}

// ReadUncached is Read for a pass over the whole store: it asks the index, and
// leaves the cache to those who gain from it.
func (s *Store) ReadUncached(id ID, buf *[ChunkSize]byte) ([]byte, error) {
	content, _, err := s.readIndexed(id, buf)
	return content, err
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
	if !isCompressed(level, at) {
		return buf[:at.length], s.packs.ReadAt(buf[:at.length], at.pack, at.offset)
	}
	block := s.scratch.Get().(*[ChunkSize]byte)
	defer s.scratch.Put(block)
	if err := s.packs.ReadAt(block[:at.length], at.pack, at.offset); err != nil || !decompress(buf, block[:at.length]) {
		return nil, err
	}
	return buf[:], nil
}

func (s *Store) holds(level uint8, at location, content []byte) bool {
	buf := s.scratch.Get().(*[ChunkSize]byte)
	defer s.scratch.Put(buf)
	stored, err := s.load(level, at, buf)
	return err == nil && bytes.Equal(stored, content)
}

// Suspect reports whether a read has found the object damaged since Open.
func (s *Store) Suspect(id ID) bool { return s.damaged.has(id.Key()) }
