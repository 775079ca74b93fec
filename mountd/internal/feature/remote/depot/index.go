package depot

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"harness/cas"
)

const (
	// A pack is closed at either of these.
	packBytes   = 8 << 20
	packObjects = 1 << 16

	// An index of commits is closed at recordBytes, and a record has under 1 MiB.
	recordBytes   = 1 << 20
	maxIndexBytes = 4 << 20

	keySize   = 1 + 16
	entrySize = keySize + 2
)

// A key is an object's level and half of its hash. All of it is checked on reading.
type key [keySize]byte

func keyOf(o cas.Object) (k key) {
	k[0] = o.Level
	copy(k[1:], o.Hash[:])
	return k
}

// An index describes a pack, some commits, or both.
type index struct {
	pack    cas.Hash
	objects []listing // as they lie in the pack, back to back
	commits []record
}

type listing struct {
	key    key
	length uint16
}

type record struct {
	whole   bool // the depot has its trees too
	encoded []byte
}

func (x index) encode() []byte {
	b := binary.BigEndian.AppendUint32(x.pack[:], uint32(len(x.objects)))
	for _, o := range x.objects {
		b = binary.BigEndian.AppendUint16(append(b, o.key[:]...), o.length)
	}
	for _, r := range x.commits {
		if b = append(b, 0); r.whole {
			b[len(b)-1] = 1
		}
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(r.encoded))), r.encoded...)
	}
	return b
}

var errMalformed = errors.New("the index is malformed")

// parseIndex keeps no part of b.
func parseIndex(b []byte) (x index, err error) {
	const header = sha256.Size + 4
	if len(b) < header {
		return index{}, errMalformed
	}
	count := int(binary.BigEndian.Uint32(b[sha256.Size:]))
	if x.pack, b = cas.Hash(b), b[header:]; count > packObjects || count*entrySize > len(b) {
		return index{}, errMalformed
	}
	x.objects = make([]listing, count)
	for i := range x.objects {
		o := listing{key(b), binary.BigEndian.Uint16(b[keySize:])}
		if o.length == 0 || o.length > cas.ChunkSize {
			return index{}, errMalformed
		}
		x.objects[i], b = o, b[entrySize:]
	}
	for len(b) > 0 {
		if len(b) < 5 || b[0] > 1 || int64(binary.BigEndian.Uint32(b[1:])) > int64(len(b)-5) {
			return index{}, errMalformed
		}
		end := 5 + int(binary.BigEndian.Uint32(b[1:]))
		x.commits, b = append(x.commits, record{b[0] == 1, append([]byte(nil), b[5:end]...)}), b[end:]
	}
	return x, nil
}

func (x index) packSize() (size int64) {
	for _, o := range x.objects {
		size += int64(o.length)
	}
	return size
}
