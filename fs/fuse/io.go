package fuse

import (
	"errors"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

func (h *handler) Read(cancel <-chan struct{}, in *gofuse.ReadIn, buf []byte) (result gofuse.ReadResult, status gofuse.Status) {
	status = h.serve(cancel, &in.InHeader, "read", func(c *call, _ *inode) error {
		f := h.table.file(in.Fh)
		if f.refusesRead(in) {
			return syscall.EINVAL
		}
		n, err := f.handle.Read(c, buf, int64(in.Offset))
		if err == nil {
			result = gofuse.ReadResultData(buf[:n])
		}
		return unpollable(f.handle, err)
	})
	return result, status
}

func (h *handler) Write(cancel <-chan struct{}, in *gofuse.WriteIn, data []byte) (written uint32, status gofuse.Status) {
	status = h.serve(cancel, &in.InHeader, "write", func(c *call, _ *inode) error {
		f := h.table.file(in.Fh)
		n, err := h.write(c, f, in, data)
		written = uint32(n)
		// A command that failed must fail its write, however much was taken.
		if n > 0 && n < len(data) && f.caching != fs.Control && in.WriteFlags&gofuse.WRITE_CACHE == 0 {
			return nil
		}
		return unpollable(f.handle, err)
	})
	return written, status
}

// unpollable keeps EAGAIN for streams. On any other file, a Go program would take
// it to mean "not ready", and wait for a poll event that never comes.
func unpollable(handle fs.Handle, err error) error {
	if _, isStream := handle.(fs.Streamer); !isStream && errors.Is(err, syscall.EAGAIN) {
		return syscall.EBUSY
	}
	return err
}

func (h *handler) write(c *call, f *openFile, in *gofuse.WriteIn, data []byte) (int, error) {
	if f.caching == fs.Frozen {
		// The bytes are in the page cache already, which all openers share.
		go h.kernel.InodeNotify(f.inode.id, int64(in.Offset), int64(len(data)))
		return 0, syscall.EROFS
	}
	handle, fromMapping := f.handle, in.WriteFlags&gofuse.WRITE_CACHE != 0
	if fromMapping && f.flags&syscall.O_APPEND != 0 {
		// This handle would put the page at the end of the file.
		at, err := h.table.resolve(c, f.inode.place)
		if err != nil {
			return 0, err
		}
		plain, err := open(c, at, syscall.O_WRONLY)
		if err != nil {
			return 0, err
		}
		defer func() { _ = plain.Close() }()
		handle = plain
	}
	if deferrer, ok := handle.(fs.Deferrer); ok && !fromMapping {
		return deferrer.WriteLater(c, data, int64(in.Offset))
	}
	writer, ok := handle.(fs.Writer)
	if !ok {
		return 0, syscall.EPERM
	}
	if f.finish != nil && !fromMapping {
		f.finish.noteWriter(c.thread)
	}
	return writer.Write(c, data, int64(in.Offset))
}

func (h *handler) Fsync(cancel <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "fsync", func(c *call, n *inode) error {
		f := h.table.file(in.Fh)
		if syncer, ok := f.handle.(fs.Syncer); ok {
			return syncer.Sync(c)
		}
		if !f.writable() || f.caching == fs.Frozen {
			return nil
		}
		// The file may have been renamed onto a Control file since it was opened.
		if at, _ := h.table.resolve(c, n.place); at.attr.Caching == fs.Control {
			return nil
		}
		return syscall.ENOTSUP
	})
}

func (h *handler) Fallocate(cancel <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "fallocate", func(c *call, _ *inode) error {
		allocator, ok := h.table.file(in.Fh).handle.(fs.Allocator)
		if !ok {
			return syscall.ENOTSUP
		}
		return allocator.Allocate(c, in.Mode, int64(in.Offset), int64(in.Length))
	})
}

func (h *handler) Ioctl(<-chan struct{}, *gofuse.IoctlIn, []byte, *gofuse.IoctlOut, []byte) gofuse.Status {
	return gofuse.Status(syscall.ENOTTY)
}
