package object

import "encoding/binary"

// In a pack, a label comes before each object: a tag from its hash, and its
// length. Objects tend to be read in the order of writing, so reading one also
// reads the next one's label, which spares that a lookup in the index. A label
// is only ever a hint.
const labelSize = tagSize + 2

const tagSize = 6

// A tag is the first bytes of a hash.
type tag uint64

func (k Key) tag() tag { return tag(k.prefix() >> (64 - 8*tagSize)) }

func putLabel(dst []byte, key Key, length int) {
	binary.BigEndian.PutUint64(dst, uint64(key.tag())<<16|uint64(length))
}

// parseLabel reads the label that follows the object at previous.
func parseLabel(b []byte, previous location) (tag, location, bool) {
	if len(b) < labelSize {
		return 0, location{}, false
	}
	label := binary.BigEndian.Uint64(b)
	at := location{previous.pack, previous.offset + uint32(previous.length) + labelSize, uint16(label)}
	return tag(label >> 16), at, at.exists() && at.length <= ChunkSize
}
