package gvisor

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/vmm"
	"harness/vmm/internal/supervisor"
)

// A checkpoint is the files that runsc restores, in the host's memory.
type checkpoint struct {
	files [3]*os.File // as in supervisor.CheckpointFiles
	sizes [3]int64
	size  int64 // of all of them
	placement
}

func (c *checkpoint) pages() *os.File { return c.files[2] }

func (c *checkpoint) close() {
	for _, file := range c.files {
		_ = file.Close() // it may be nil
	}
}

// measure checks the sizes of files that runsc has written, since its guest may have got the better of it.
func (c *checkpoint) measure(memorySize int64) (err error) {
	for i, file := range c.files {
		if c.sizes[i], err = file.Seek(0, io.SeekEnd); err != nil {
			return err
		}
		if c.sizes[i] > mostPages(memorySize)*vmm.PageSize {
			return fs.Errorf(syscall.EFBIG, "gVisor's checkpoint is larger than the machine's memory")
		}
		c.size += c.sizes[i]
	}
	if c.sizes[2]%vmm.PageSize != 0 {
		return fs.Errorf(syscall.EIO, "gVisor's checkpoint is not in whole pages")
	}
	return nil
}

// read returns the state of measured files, less its slots, and the fingerprints of their pages.
func (c *checkpoint) read(f fingerprinter) (s state, prints []fingerprint, err error) {
	for i, content := range []*[]byte{&s.kernel, &s.pageList} {
		*content = make([]byte, c.sizes[i])
		if _, err := c.files[i].ReadAt(*content, 0); err != nil {
			return s, nil, err
		}
	}
	prints, err = f.scan(int(c.sizes[2]/vmm.PageSize), func(pages []byte, first int) error {
		_, err := c.pages().ReadAt(pages, int64(first)*vmm.PageSize)
		return err
	})
	return s, prints, err
}

// assemble makes the files anew, from a stored state and memory.
func (c *checkpoint) assemble(f fingerprinter, s state, memory io.ReaderAt) (err error) {
	for i, name := range supervisor.CheckpointFiles() {
		fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("memfd_create", err)
		}
		c.files[i] = os.NewFile(uintptr(fd), name)
		// Other machines are restored from the same files.
		if err := c.files[i].Chmod(0o400); err != nil {
			return err
		}
	}
	_, kernelErr := c.files[0].Write(s.kernel)
	_, listErr := c.files[1].Write(s.pageList)
	c.slots, c.size = s.slots, int64(len(s.kernel)+len(s.pageList)+len(s.slots)*vmm.PageSize)
	c.prints, err = f.scan(len(s.slots), func(pages []byte, first int) error {
		slots := s.slots[first:][:len(pages)/vmm.PageSize]
		for i, count := range runs(slots) {
			part := pages[i*vmm.PageSize:][:count*vmm.PageSize]
			if n, err := memory.ReadAt(part, int64(slots[i])*vmm.PageSize); n < len(part) {
				return err
			}
		}
		_, err := c.pages().WriteAt(pages, int64(first)*vmm.PageSize)
		return err
	})
	return errors.Join(kernelErr, listErr, err)
}
