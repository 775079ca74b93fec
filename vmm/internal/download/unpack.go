package download

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"harness/fs"
)

const maxUnpacked = 1 << 30

func (a Archive) unpack(packed io.Reader, dir, program string) error {
	plain, err := a.Decompress(packed)
	if err != nil {
		return fmt.Errorf("reading the archive: %w", err)
	}
	found, room := false, int64(maxUnpacked)
	for members := tar.NewReader(plain); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		place := a.Place(path.Clean(member.Name))
		if member.Typeflag != tar.TypeReg || !filepath.IsLocal(place) {
			continue
		}
		if room -= member.Size; room < 0 {
			return fs.Errorf(syscall.EFBIG, "the archive's programs are larger than %d bytes", maxUnpacked)
		}
		if err := writeExecutable(filepath.Join(dir, place), members); err != nil {
			return err
		}
		found = found || place == program
	}
	if !found {
		return fs.Errorf(syscall.EBADMSG, "the archive holds no %s", program)
	}
	return nil
}

func writeExecutable(path string, member io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Decompressing takes seconds, and no machine can start while the lock below is held.
	content, err := io.ReadAll(member)
	if err != nil {
		return fmt.Errorf("reading the archive: %w", err)
	}
	// A child forked meanwhile would hold the file open for writing until its
	// exec, and running the file would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(0o755), file.Sync(), file.Close())
}
