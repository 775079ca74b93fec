package diff

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"syscall"

	"harness/fs"
)

// The layout of an index, from gitformat-index(5).
const (
	indexHeader = 12
	statSize    = 40     // what an entry has before its object's ID
	moreFlags   = 0x4000 // two more bytes of flags follow
	nameLength  = 0x0fff // in the flags; all ones for any longer name
)

// indexPaths returns the paths in a git index. The index is the guest's, so no
// git on the host may read it, and each path's memory is first asked of spend.
func indexPaths(index []byte, spend func(size int64) error) ([]string, error) {
	if len(index) >= indexHeader && string(index[:4]) == "DIRC" {
		// An index does not say how long its IDs are. With the wrong size, its entries do not add up.
		for _, idSize := range []int{sha1.Size, sha256.Size} {
			if paths, ok, err := readEntries(index, idSize, spend); ok || err != nil {
				return paths, err
			}
		}
	}
	return nil, fs.Errorf(syscall.EIO, "its index is damaged; in the guest, delete the index and run git reset")
}

func readEntries(index []byte, idSize int, spend func(int64) error) (paths []string, ok bool, err error) {
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	rest, previous := index[indexHeader:], ""
	for range count {
		at := statSize + idSize + 2
		if len(rest) < at+2 {
			return nil, false, nil
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&moreFlags != 0 {
			at += 2
		}
		// Version 4 says how much to cut from the previous name, and pads nothing.
		start := ""
		if version == 4 {
			cut, size := readOffset(rest[at:], len(previous))
			if size == 0 {
				return nil, false, nil
			}
			start, at = previous[:len(previous)-cut], at+size
		}
		end, _, ended := bytes.Cut(rest[at:], []byte{0})
		size := at + len(end) + 1
		if version != 4 {
			size = (size + 7) &^ 7
		}
		if !ended || size > len(rest) || min(len(start)+len(end), nameLength) != int(flags&nameLength) {
			return nil, false, nil
		}
		if err := spend(int64(len(start) + len(end))); err != nil {
			return nil, false, err
		}
		previous, rest = start+string(end), rest[size:]
		paths = append(paths, previous)
	}
	return paths, version >= 2 && version <= 4, nil
}

// readOffset reads git's number of variable length. Its size is 0 if it is cut short or over most.
func readOffset(data []byte, most int) (value, size int) {
	for i, b := range data {
		if value = value<<7 | int(b&0x7f); value > most {
			break
		}
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}
