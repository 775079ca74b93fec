package ext4

import (
	"encoding/binary"
	"io"
	"syscall"

	"harness/fs"
)

// Identifying a file must stay much cheaper than listing its folder is allowed to be.
const (
	maxIdentifiedSize = 256 << 20
	maxIdentifiedRuns = 1024
)

// Identify describes a regular file of an Image without reading its content.
// It writes the file's number, attributes and layout to w, and calls stored for
// each part of the disk that holds its data. Two files that agree in all that,
// and in those parts, differ in their access times at most. It reports false
// for any other node, and for a file that is too large or scattered.
func Identify(file fs.Node, w io.Writer, stored func(Extent) error) bool {
	n, ok := file.(*node)
	if !ok || n.inode.fileType() != syscall.S_IFREG || n.inode.size() > maxIdentifiedSize || n.image.replayed != nil {
		return false
	}
	write := func(numbers ...int64) {
		var text []byte
		for _, number := range numbers {
			text = binary.AppendVarint(text, number)
		}
		_, _ = w.Write(text)
	}
	attr, blockSize := n.image.attr(n.inode), n.image.blockSize
	write(int64(attr.Ino), int64(attr.Mode), attr.Size, int64(attr.Nlink), int64(attr.UID), int64(attr.GID),
		attr.Mtime.UnixNano(), attr.Ctime.UnixNano())
	for at, runs := int64(0), 0; at < attr.Size; runs++ {
		r, err := n.image.runAt(n.inode, at/blockSize)
		if err != nil || runs == maxIdentifiedRuns {
			return false
		}
		part := Extent{Offset: r.start * blockSize, Length: min(r.count*blockSize, attr.Size-at)}
		if r.hasData() {
			if write(at, part.Offset, part.Length); stored(part) != nil {
				return false
			}
		}
		at += part.Length
	}
	return true
}
