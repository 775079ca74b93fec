package cas

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"syscall"
	"time"

	"harness/cas/internal/fault"
)

const commitVersion = 1

// A Commit is a set of named trees at one time. Its ID is the SHA-256 of its
// encoding, which may take up to 1,023 KiB.
type Commit struct {
	Parent  Hash      // zero for none
	Time    time.Time // comes back in UTC
	Message string    // any bytes
	Trees   map[string]Root
	Meta    []byte // the caller's own
}

func (c Commit) encode() []byte {
	b := append([]byte{commitVersion}, c.Parent[:]...)
	b = binary.BigEndian.AppendUint64(b, uint64(c.Time.Unix()))
	b = binary.BigEndian.AppendUint32(b, uint32(c.Time.Nanosecond()))
	b = appendBytes(b, []byte(c.Message))
	b = binary.BigEndian.AppendUint32(b, uint32(len(c.Trees)))
	for _, name := range slices.Sorted(maps.Keys(c.Trees)) {
		b = appendRoot(appendBytes(b, []byte(name)), c.Trees[name])
	}
	return appendBytes(b, c.Meta)
}

// decodeCommit takes only what encode writes, so that a commit has one ID.
func decodeCommit(b []byte) (Commit, error) {
	r := recordReader{rest: b}
	if version := r.fixed(1)[0]; version != commitVersion {
		return Commit{}, fault.Errorf(syscall.ENOTSUP, "a commit has format %d and this harness reads %d; use a newer harness", version, commitVersion)
	}
	c := Commit{Parent: r.hash(), Trees: map[string]Root{}}
	c.Time = time.Unix(r.int64(), int64(r.uint32())).UTC()
	c.Message = string(r.bytes())
	for n := r.uint32(); n > 0 && !r.bad; n-- {
		name := string(r.bytes())
		c.Trees[name] = r.root()
	}
	c.Meta = r.bytes()
	if r.bad || !bytes.Equal(c.encode(), b) {
		return Commit{}, fault.Errorf(syscall.EIO, "a commit's record is malformed")
	}
	return c, nil
}

// Commit returns the record of a commit, or ENOENT. The record of a kept
// commit's ancestor is there even when its trees are gone.
func (s *Store) Commit(id Hash) (Commit, error) {
	record, found, err := s.db.Get(commitKey(id), nil)
	switch {
	case err != nil:
		return Commit{}, err
	case !found:
		return Commit{}, fault.Errorf(syscall.ENOENT, "the store has no commit %s", id)
	case sha256.Sum256(record) != id:
		return Commit{}, fault.Errorf(syscall.EIO, "the record of commit %s is damaged; drop that commit", id)
	}
	return decodeCommit(record)
}
