package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// baseDisk is an image's file in the cache: an ext4 filesystem of MinDisk bytes.
const baseDisk = "disk.ext4"

// WriteDisk makes path a sparse file of size bytes that holds the image as an
// ext4 filesystem. The size is from img.MinDisk to 1 TiB. If writing fails, the
// file is removed.
func (c Cache) WriteDisk(ctx context.Context, img Image, size int64, path string) error {
	digest, _, _ := strings.Cut(img.Digest, contentMark)
	e, err := c.entryOf(img.Name, digest)
	if err != nil {
		return err
	}
	rec, err := e.read()
	if err != nil || rec.Digest != digest {
		return fs.Errorf(syscall.ESTALE, "the image %s is no longer in the cache as it was: try again", img.Name)
	}
	if size < rec.Size || size > maxDisk {
		return fs.Errorf(syscall.EINVAL, "a disk of %d bytes does not suit the image %s: give from %dM to 1T", size, img.Name, rec.Size>>20)
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	err = copySparse(disk, filepath.Join(e.dir, baseDisk))
	if err == nil {
		err = grow(ctx, disk, size)
	}
	if err = errors.Join(err, disk.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

func copySparse(dst *os.File, from string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	for end := int64(0); ; {
		start, err := src.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		if end, err = src.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if _, err := io.Copy(io.NewOffsetWriter(dst, start), io.NewSectionReader(src, start, end-start)); err != nil {
			return err
		}
	}
}

func grow(ctx context.Context, disk *os.File, size int64) error {
	if err := disk.Truncate(size); err != nil {
		return err
	}
	cmd := resize2fs().command(ctx, "-f", disk.Name(), strconv.FormatInt(size/blockSize, 10))
	// Told to zero the new inode tables, it would allocate them: 16 GiB at 1 TiB.
	cmd.Env = []string{"RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1"}
	// The file is new, so a host that lists no mounts is no reason to stop.
	cmd.Env = append(cmd.Env, "EXT2FS_NO_MTAB_OK=1")
	if err := run(ctx, cmd); err != nil {
		return err
	}
	if err := markInodeTablesZeroed(disk); err != nil {
		return err
	}
	// resize2fs cuts off a tail that is too short to use.
	return disk.Truncate(size)
}
