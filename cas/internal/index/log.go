package index

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/dgraph-io/badger/v4/y"
)

// Badger cuts a log off at the first damage as it opens it, and has no way to
// only read one. So this file knows the format: a header, and then entries of
// two bytes of flags, three varints, a key with its version, a value and a CRC.
const (
	logHeaderSize = 20
	logKeyIDSize  = 8 // zeros, as nothing is encrypted

	flagDeleted = 1 << 0
	flagInTxn   = 1 << 6
	flagEndsTxn = 1 << 7
)

// A versioned is a change as one of Badger's files has it.
type versioned struct {
	Change
	version uint64
}

// replayLog visits the changes that Badger would take from a log. It reports
// whether nothing but zeros follows them.
func replayLog(data []byte, visit func(versioned)) (clean bool) {
	data = data[min(len(data), logHeaderSize):]
	var txn []versioned
	for {
		entry, flags, size := parseLogEntry(data)
		inTxn := flags&(flagInTxn|flagEndsTxn) != 0
		if size == 0 || len(txn) > 0 && (!inTxn || entry.version != txn[0].version) {
			return len(txn) == 0 && !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
		}
		data = data[size:]
		switch {
		case flags&flagInTxn != 0:
			txn = append(txn, entry)
		case flags&flagEndsTxn != 0:
			for _, entry := range txn {
				visit(entry)
			}
			txn = txn[:0]
		default:
			visit(entry)
		}
	}
}

// parseLogEntry returns a size of 0 if data starts with no sound entry.
func parseLogEntry(data []byte) (entry versioned, flags byte, size int) {
	const versionSize = 8
	var fields [3]uint64 // the key's length, the value's, and a time to expire
	start := 2
	for i := range fields {
		var n int
		if fields[i], n = binary.Uvarint(data[min(start, len(data)):]); n <= 0 {
			return versioned{}, 0, 0
		}
		start += n
	}
	room := uint64(len(data) - start)
	if fields[0] <= versionSize || fields[0] > room || fields[1] > room || fields[0]+fields[1]+crc32.Size > room {
		return versioned{}, 0, 0
	}
	middle := start + int(fields[0])
	end := middle + int(fields[1])
	if crc32.Checksum(data[:end], y.CastagnoliCrcTable) != binary.BigEndian.Uint32(data[end:]) {
		return versioned{}, 0, 0
	}
	key := data[start:middle]
	change := Change{Key: y.ParseKey(key), Value: data[middle:end], Delete: data[0]&flagDeleted != 0}
	return versioned{change, y.ParseTs(key)}, data[0], end + crc32.Size
}
