package image

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"harness/fs"
)

// A stage is a root filesystem unpacked without privilege. On the host its
// files are private to the user; their true owners and modes are in inodes.
type stage struct {
	dir    string
	inodes []inode // in the archive's order, so a later one wins
	bytes  int64   // about what the files take on a disk
	digest string
}

type inode struct {
	path           string
	mode, uid, gid int
	mtime          int64
}

// unpack stages a tar archive in dir, and writes nowhere else whatever its
// names and links say. Devices and FIFOs are left out.
func unpack(archive io.Reader, dir string) (*stage, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := &stage{dir: dir}
	sum := sha256.New()
	err = readTar(io.TeeReader(archive, sum), func(header *tar.Header, content io.Reader) error {
		if strings.ContainsAny(header.Name, "\r\n") {
			return fs.Errorf(syscall.EINVAL, "the file name %q has a line break, which an image cannot hold", header.Name)
		}
		if err := s.add(root, header, content); err != nil {
			return fmt.Errorf("unpacking %s: %w", header.Name, err)
		}
		return nil
	})
	s.digest = hex.EncodeToString(sum.Sum(nil))
	return s, err
}

func (s *stage) add(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Join(".", header.Name)
	var kind int
	var err error
	switch header.Typeflag {
	case tar.TypeDir:
		kind = syscall.S_IFDIR
		if name != "." {
			err = root.Mkdir(name, 0o700)
		}
	case tar.TypeReg:
		kind, err = syscall.S_IFREG, createFile(root, name, content)
	case tar.TypeSymlink:
		kind, err = syscall.S_IFLNK, root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(path.Join(".", header.Linkname), name)
	default:
		return nil
	}
	s.bytes += header.Size + blockSize
	s.inodes = append(s.inodes, inode{header.Name, kind | int(header.Mode&0o7777), header.Uid, header.Gid, max(0, header.ModTime.Unix())})
	return err
}

func createFile(root *os.Root, name string, content io.Reader) error {
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
