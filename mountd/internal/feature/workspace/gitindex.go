package workspace

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"strings"
)

// Even git status rewrites git's index, with inode numbers and times that differ
// between the sides. It would always be a conflict, so it is compared by what
// is staged alone.
const maxGitIndex = 32 << 20

func (f *file) isGitIndex() bool {
	return strings.HasSuffix(f.path, "/index") && strings.Contains("/"+f.path, "/.git/")
}

// stagedSum sums the entries of an index without their stat data. It reports
// false for whatever it does not fully understand.
func stagedSum(index []byte) (sum [sha256.Size]byte, ok bool) {
	const headerSize, extensionHeader = 12, 8
	if len(index) < headerSize+sha1.Size || string(index[:4]) != "DIRC" {
		return sum, false
	}
	body, trailer := index[:len(index)-sha1.Size], [sha1.Size]byte(index[len(index)-sha1.Size:])
	format, count := binary.BigEndian.Uint32(body[4:]), binary.BigEndian.Uint32(body[8:])
	if format < 2 || format > 4 || (trailer != sha1.Sum(body) && trailer != [sha1.Size]byte{}) {
		return sum, false
	}
	staged, rest := sha256.New(), body[headerSize:]
	for range count {
		size := indexEntrySize(rest, format)
		if size == 0 {
			return sum, false
		}
		staged.Write(rest[modeAt : modeAt+4])
		staged.Write(rest[objectAt:size])
		rest = rest[size:]
	}
	// Extensions that start with a capital are ones that git can do without.
	for len(rest) >= extensionHeader && 'A' <= rest[0] && rest[0] <= 'Z' {
		rest = rest[min(len(rest), extensionHeader+int(binary.BigEndian.Uint32(rest[4:]))):]
	}
	staged.Sum(sum[:0])
	return sum, len(rest) == 0
}

// Places in an entry, from gitformat-index(5).
const (
	modeAt   = 24
	objectAt = 40
	flagsAt  = 60
	nameAt   = 62

	moreFlags = 0x40
)

// indexEntrySize returns 0 if data does not start with a whole entry.
func indexEntrySize(data []byte, format uint32) int {
	if len(data) < nameAt+2 {
		return 0
	}
	name := nameAt
	if data[flagsAt]&moreFlags != 0 {
		name += 2
	}
	// Format 4 has a number of variable length before the name, and no padding after it.
	for more := format == 4; more && name < len(data); name++ {
		more = data[name]&0x80 != 0
	}
	length := bytes.IndexByte(data[name:], 0)
	size := name + length + 1
	if format != 4 {
		size = (size + 7) &^ 7
	}
	if length < 0 || size > len(data) {
		return 0
	}
	return size
}
