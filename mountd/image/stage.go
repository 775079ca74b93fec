package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
)

// The limits count all layers, with what later ones delete.
const (
	maxImageBytes = 32 << 30
	maxImageFiles = 1_000_000
	maxImageText  = 256 << 20 // names, links' targets and extended attributes
	maxLayers     = 256
	// maxXattrBytes is what fits in one block, with room to spare for ext4's header.
	maxXattrBytes = blockSize - 96
)

func errTooLarge() error {
	return fs.Errorf(syscall.EFBIG, "an image may have at most %d GiB, %d files, %d MiB of names and %d layers",
		maxImageBytes>>30, maxImageFiles, maxImageText>>20, maxLayers)
}

// A stage is a root filesystem being put together without privilege. Contents
// wait in numbered files, and all else in memory, until layOut.
type stage struct {
	tree
	dir                string
	bytes, files, text int64
}

func newStage(dir string) (*stage, error) {
	s := &stage{tree: tree{root: newFolder()}, dir: dir}
	return s, os.MkdirAll(s.spool(), 0o700)
}

func (s *stage) spool() string { return filepath.Join(s.dir, "spool") }

// unpack applies a tar archive. Only in a layer are whiteouts special.
func (s *stage) unpack(ctx context.Context, archive io.Reader, isLayer bool) error {
	s.layer++
	members := tar.NewReader(interruptible{ctx, archive})
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return errUnreadable(err)
		}
		if err := s.add(header, members, isLayer); err != nil {
			return fmt.Errorf("unpacking %.200q: %w", header.Name, err)
		}
	}
}

func errUnreadable(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fs.Errorf(syscall.EINVAL, "it is not a tar archive, or is cut short: %w", err)
	}
	return err
}

func (s *stage) add(header *tar.Header, content io.Reader, isLayer bool) error {
	if err := s.charge(header); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	// A header's strings may be parts of one that is a megabyte long.
	header.Name, header.Linkname = strings.Clone(header.Name), strings.Clone(header.Linkname)
	if isLayer {
		if was, err := s.whiteOut(header.Name); was {
			return err
		}
	}
	n, err := newInode(header)
	if err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeLink:
		return s.link(header)
	case tar.TypeDir:
		n.mode, n.names = n.mode|syscall.S_IFDIR, map[string]*name{}
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		n.mode, n.size = n.mode|syscall.S_IFREG, header.Size
		n.content = filepath.Join(s.spool(), strconv.FormatInt(s.files, 10))
		if err := createFile(n.content, content); err != nil {
			return errUnreadable(err)
		}
	case tar.TypeSymlink:
		n.mode, n.target = syscall.S_IFLNK|0o777, header.Linkname
		if n.target == "" || len(n.target) >= syscall.PathMax {
			return fs.Errorf(syscall.EINVAL, "no link can have its target")
		}
	case tar.TypeFifo:
		n.mode |= syscall.S_IFIFO
	default:
		n = nil // the guest's kernel provides devices
	}
	return s.put(header.Name, n)
}

// charge refuses a member before any of it is read.
func (s *stage) charge(header *tar.Header) error {
	s.files++
	s.bytes += min(max(header.Size, 0), maxImageBytes+1)
	s.text += int64(len(header.Name) + len(header.Linkname))
	for key, value := range header.PAXRecords {
		if strings.HasPrefix(key, paxXattr) {
			s.text += int64(len(key) + len(value))
		}
	}
	if s.bytes > maxImageBytes || s.files+int64(s.implied) > maxImageFiles || s.text > maxImageText {
		return errTooLarge()
	}
	return nil
}

const paxXattr = "SCHILY.xattr."

func newInode(header *tar.Header) (*inode, error) {
	if min(header.Uid, header.Gid) < 0 || max(header.Uid, header.Gid) >= math.MaxUint32 {
		return nil, fs.Errorf(syscall.EINVAL, "no file can have the owner %d:%d", header.Uid, header.Gid)
	}
	n := &inode{mode: int(header.Mode & 0o7777), uid: header.Uid, gid: header.Gid, mtime: min(max(0, header.ModTime.Unix()), math.MaxInt32)}
	size := 0
	for key, value := range header.PAXRecords {
		xattr, ok := strings.CutPrefix(key, paxXattr)
		if !ok || !keepsXattr(xattr) {
			continue
		}
		const overhead = 24
		if size += len(xattr) + len(value) + overhead; size > maxXattrBytes {
			return nil, fs.Errorf(syscall.EFBIG, "a file may have at most %d bytes of extended attributes", maxXattrBytes)
		}
		if n.xattrs == nil {
			n.xattrs = map[string]string{}
		}
		n.xattrs[strings.Clone(xattr)] = strings.Clone(value)
	}
	return n, nil
}

// keepsXattr leaves out what describes the machine that built the image, and
// names that cannot stand on one line of a debugfs script.
func keepsXattr(xattr string) bool {
	space, rest, _ := strings.Cut(xattr, ".")
	switch {
	case rest == "" || len(xattr) > 255 || strings.ContainsFunc(xattr, func(r rune) bool { return r < ' ' }):
		return false
	case xattr == "security.selinux" || strings.HasPrefix(rest, "overlay."):
		return false
	case space == "system":
		return rest == "posix_acl_access" || rest == "posix_acl_default"
	}
	return space == "user" || space == "security" || space == "trusted"
}

func createFile(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
