package image

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"harness/fs/atomicfile"
)

// An initramfs is deleted once it is both unused for this long and not among
// the most recently used few.
const (
	initramfsGrace = 24 * time.Hour
	initramfsKept  = 3
)

const pageSize = 4096

// ensureInitramfs makes the file at target unless it exists, and marks it as
// used now. The lock keeps that from crossing with another process's pruning.
func ensureInitramfs(ctx context.Context, target string, content func() ([]file, error)) error {
	dir := filepath.Dir(target)
	unlock, err := lock(ctx, dir+".lock", func() {})
	if err != nil {
		return err
	}
	defer unlock()
	now := time.Now()
	if _, err := os.Stat(target); err == nil {
		_ = os.Chtimes(target, now, now) // a filled cache may be read-only
		return nil
	}
	files, err := content()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	err = atomicfile.Stream(target, 0o644, func(w io.Writer) error {
		_, err := w.Write(packInitramfs(files))
		return err
	})
	if err != nil {
		return err
	}
	pruneInitramfs(dir, now)
	return nil
}

// pruneInitramfs does what it can: a file left behind only costs space.
func pruneInitramfs(dir string, now time.Time) {
	names, _ := os.ReadDir(dir)
	var files []os.FileInfo
	for _, name := range names {
		if info, err := name.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range files {
		if i >= initramfsKept && now.Sub(info.ModTime()) > initramfsGrace {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}

// packInitramfs returns an archive of the files and /dev/console. It is not
// compressed, since an emulated guest unpacks slowly.
func packInitramfs(files []file) []byte {
	archive := cpio{dirs: map[string]bool{".": true}}
	archive.add(cpioEntry{name: "dev/console", mode: syscall.S_IFCHR | 0o600, major: 5, minor: 1})
	for _, f := range files {
		archive.add(cpioEntry{name: f.path, mode: syscall.S_IFREG | 0o755, data: f.data})
	}
	archive.add(cpioEntry{name: "TRAILER!!!"})
	archive.out.Write(make([]byte, -archive.out.Len()&(pageSize-1))) // see vmm.Kernel
	return archive.out.Bytes()
}

// cpio writes the "newc" format, the one that the kernel unpacks.
type cpio struct {
	out   bytes.Buffer
	dirs  map[string]bool
	inode int
}

type cpioEntry struct {
	name               string
	mode, major, minor int
	data               []byte
}

// add writes an entry, after any of its parent folders not yet written.
func (c *cpio) add(e cpioEntry) {
	if parent := path.Dir(e.name); !c.dirs[parent] {
		c.dirs[parent] = true
		c.add(cpioEntry{name: parent, mode: syscall.S_IFDIR | 0o755})
	}
	c.inode++
	const uid, gid, links, mtime, device, checksum = 0, 0, 1, 0, 0, 0
	c.out.WriteString("070701")
	for _, field := range []int{c.inode, e.mode, uid, gid, links, mtime, len(e.data), device, device, e.major, e.minor, len(e.name) + 1, checksum} {
		fmt.Fprintf(&c.out, "%08x", field)
	}
	c.writeAligned([]byte(e.name + "\x00"))
	c.writeAligned(e.data)
}

func (c *cpio) writeAligned(data []byte) {
	c.out.Write(data)
	c.out.Write(make([]byte, -c.out.Len()&3))
}
