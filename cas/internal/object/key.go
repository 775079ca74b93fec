package object

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

const (
	// ChunkSize is the length of every chunk. Nodes are shorter.
	ChunkSize = 4096

	// MaxLevel bounds the height of a tree.
	MaxLevel = 63

	keyPrefix = 'o'
)

// An ID names an object: a chunk at level 0, or above that a tree's node.
type ID struct {
	Level uint8
	Hash  [sha256.Size]byte
}

func (id ID) String() string {
	if id.Level == 0 {
		return fmt.Sprintf("chunk %x", id.Hash)
	}
	return fmt.Sprintf("tree node %x", id.Hash)
}

// A Key is an ID as the index has it. Parents sort before their children. Half
// of the hash finds an object; all of it is checked when the object is read.
type Key [17]byte

// Key returns the object's key.
func (id ID) Key() (key Key) {
	key[0] = MaxLevel - id.Level
	copy(key[1:], id.Hash[:])
	return key
}

func (k Key) level() uint8    { return MaxLevel - k[0] }
func (k Key) prefix() uint64  { return binary.BigEndian.Uint64(k[1:]) }
func (k Key) indexed() []byte { return append(append(make([]byte, 0, 1+len(k)), keyPrefix), k[:]...) }

// A location is a range of a pack. The zero location is nowhere.
type location struct {
	pack, offset uint32
	length       uint16
}

const locationSize = 10

func (l location) exists() bool { return l.length != 0 }

func (l location) encode() []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, locationSize), l.pack)
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(b, l.offset), l.length)
}

// decodeLocation reads a damaged entry as nowhere, so that a write replaces it.
func decodeLocation(b []byte) location {
	if len(b) != locationSize {
		return location{}
	}
	l := location{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:]), binary.BigEndian.Uint16(b[8:])}
	if l.length == 0 || l.length > ChunkSize {
		return location{}
	}
	return l
}
