package fuse

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"harness/fs"
)

// Tools take two files of equal st_ino for one, and a mount has a single st_dev
// for all its trees. So the tree's number goes in the low half and its Jail's
// in the high half. A node with no number, or too large a one, gets a hash with
// this bit set. The sign bit stays clear, for programs that use an int64.
const hashedBit = 1 << 62

func hashName(parent uint64, name string) uint64 {
	var buf [8 + 255]byte
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(buf[:0], parent), name...))
	return binary.BigEndian.Uint64(sum[:])>>2 | hashedBit
}

func sharedNumber(attr fs.Attr) uint64 { return attr.Fingerprint>>2 | hashedBit }

// numberIn is called with the lock held.
func (t *table) numberIn(jail *place, pathHash, ino uint64) uint64 {
	var space uint64
	if jail != nil {
		space = t.jails[jail.hash]
	}
	switch {
	case ino == 0:
		return pathHash | hashedBit
	case ino <= math.MaxUint32:
		return space<<32 | ino
	}
	// No name contains a slash, so no path has this hash.
	return hashName(space, string(binary.BigEndian.AppendUint64([]byte("/"), ino)))
}

// number returns st_ino for the node at p, which the tree numbers ino.
func (t *table) number(p *place, ino uint64) uint64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.numberIn(p.jail(), p.hash, ino)
}

// entryNumber returns d_ino for an entry of dir.
func (t *table) entryNumber(dir *place, entry fs.Entry) uint64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if c := dir.children[entry.Name]; c != nil {
		return t.numberIn(c.jail(), c.hash, entry.Ino)
	}
	return t.numberIn(dir.jail(), hashName(dir.hash, entry.Name), entry.Ino)
}
