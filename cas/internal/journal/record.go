// Package journal keeps changes to keys in a file of checksummed records, from
// which all that is undamaged can be read whatever has become of the rest.
package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// An ID is random, and starts every record of a journal. After damage the reader
// looks for it, so text that a user has stored cannot pass for a record.
type ID [16]byte

// A Change sets a key, or deletes it.
type Change struct {
	Key, Value []byte
	Delete     bool
}

// A Record is what one write changed, or a part of that.
type Record struct {
	Version uint64
	More    bool // the next record has more of this version
	Changes []Change
}

const (
	headerSize = len(ID{}) + 4 + 8 + 1 // the ID, the length of the changes, the version and More
	sumSize    = 4
	deletion   = 1<<32 - 1 // in the place of a value's length
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

func (r Record) encode(id ID) []byte {
	b := binary.BigEndian.AppendUint64(append(id[:], 0, 0, 0, 0), r.Version)
	if r.More {
		b = append(b, 1)
	} else {
		b = append(b, 0)
	}
	for _, c := range r.Changes {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(c.Key))), c.Key...)
		if c.Delete {
			b = binary.BigEndian.AppendUint32(b, deletion)
		} else {
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(c.Value))), c.Value...)
		}
	}
	binary.BigEndian.PutUint32(b[len(id):], uint32(len(b)-headerSize))
	return binary.BigEndian.AppendUint32(b, checksum(b))
}

// decode reads the record that b starts with. The size is 0 if there is none.
func decode(b []byte) (r Record, size int) {
	if len(b) < headerSize+sumSize {
		return Record{}, 0
	}
	end := headerSize + int(binary.BigEndian.Uint32(b[len(ID{}):]))
	if end > len(b)-sumSize || checksum(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return Record{}, 0
	}
	r = Record{Version: binary.BigEndian.Uint64(b[len(ID{})+4:]), More: b[headerSize-1] != 0}
	for rest := b[headerSize:end]; len(rest) > 0; {
		var c Change
		var ok bool
		if c.Key, rest, ok = cutBytes(rest); !ok || len(c.Key) == 0 {
			return Record{}, 0
		}
		if len(rest) >= 4 && binary.BigEndian.Uint32(rest) == deletion {
			c.Delete, rest = true, rest[4:]
		} else if c.Value, rest, ok = cutBytes(rest); !ok {
			return Record{}, 0
		}
		r.Changes = append(r.Changes, c)
	}
	return r, end + sumSize
}

func cutBytes(b []byte) (content, rest []byte, ok bool) {
	if len(b) < 4 || int(binary.BigEndian.Uint32(b)) > len(b)-4 {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return b[4:end:end], b[end:], true
}

// Contents are the undamaged records of a journal.
type Contents struct {
	ID      ID // zero if it has no record
	Records []Record
	// Whole says that nothing is damaged or cut in two.
	Whole bool
	// Complete is the version up to which no record is missing.
	Complete uint64
}

// Parse reads a journal, and keeps slices of it. The likely ID counts only if the
// first record is damaged.
func Parse(data []byte, likely ID) Contents {
	if _, size := decode(data); size > 0 {
		likely = ID(data)
	}
	var c Contents
	unbroken := true
	for len(data) > 0 {
		r, size := decode(data)
		if size == 0 || ID(data) != likely {
			unbroken = false
			next := bytes.Index(data[1:], likely[:])
			if next < 0 || likely == (ID{}) {
				break
			}
			data = data[1+next:]
			continue
		}
		if unbroken && !r.More {
			c.Complete = r.Version
		}
		c.ID, c.Records, data = likely, append(c.Records, r), data[size:]
	}
	c.Whole = unbroken && len(c.Records) > 0 && !c.Records[len(c.Records)-1].More
	return c
}

// Start returns the version of the first record.
func (c Contents) Start() uint64 {
	if len(c.Records) == 0 {
		return 0
	}
	return c.Records[0].Version
}

// Version returns that of the last record.
func (c Contents) Version() uint64 {
	if len(c.Records) == 0 {
		return 0
	}
	return c.Records[len(c.Records)-1].Version
}
