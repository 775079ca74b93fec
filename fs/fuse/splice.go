package fuse

import (
	"slices"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// Since Linux 6.5, splice(2) and sendfile(2) read through the page cache even
// with FOPEN_DIRECT_IO, and stop at the file's size. A cat that uses them would
// print nothing of a Control file, and succeed. So the kernel is made to believe
// that such a file is long, and its cache's reads get EINVAL, upon which programs
// fall back on read(2). stat(2) still shows 0, which tells them to read to the end.

// beyondAnyContent is further than a handle's reads and writes move its offset.
const beyondAnyContent = 1 << 40

// isSizeless is false for a handle that can tell its size, and for appending,
// which would start at the pretended end.
func isSizeless(attr fs.Attr, handle fs.Handle, flags int) bool {
	_, measures := handle.(fs.Node)
	return attr.Caching == fs.Control && attr.Size == 0 && !measures &&
		flags&syscall.O_ACCMODE != syscall.O_WRONLY && flags&syscall.O_APPEND == 0
}

// stretch raises the kernel's own size for n. It goes further each time, as only a
// size that has grown during a GETATTR outlasts the reply, which the caller still sees.
func (h *handler) stretch(n *inode) {
	h.kernel.InodeNotifyStoreCache(n.id, beyondAnyContent+n.stretches.Add(1), []byte{0})
}

// keepStretched is for a GETATTR that names no handle. One that does is a seek to
// the end, which must find the size that stat(2) shows.
func (h *handler) keepStretched(n *inode) {
	files := h.table.borrowFiles(n)
	defer giveBack(files)
	if slices.ContainsFunc(files, func(f *openFile) bool { return f.sizeless }) {
		h.stretch(n)
	}
}

// refusesRead reports a read for the page cache, which has no owner, on a file
// whose reads act.
func (f *openFile) refusesRead(in *gofuse.ReadIn) bool {
	_, isStream := f.handle.(fs.Streamer)
	return (f.sizeless || isStream) && in.ReadFlags&gofuse.READ_LOCKOWNER == 0
}
