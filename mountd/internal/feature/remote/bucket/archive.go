package bucket

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"sync"
	"syscall"

	"harness/fs"
)

// An ArchiveWriter is a Writer whose files go into a tar archive.
type ArchiveWriter struct {
	mu  sync.Mutex
	tar *tar.Writer
}

// WriteArchive starts an archive, which Close ends.
func WriteArchive(w io.Writer) *ArchiveWriter { return &ArchiveWriter{tar: tar.NewWriter(w)} }

// Put implements Writer.
func (a *ArchiveWriter) Put(_ context.Context, key string, content []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: key, Size: int64(len(content)), Mode: 0o600})
	if err == nil {
		_, err = a.tar.Write(content)
	}
	return err
}

// Close ends the archive.
func (a *ArchiveWriter) Close() error { return a.tar.Close() }

// An archive is where each file lies in a tar archive.
type archive map[string]*io.SectionReader

// ReadArchive reads the plain files of a tar archive in place.
func ReadArchive(file io.ReaderAt, size int64) (Reader, error) {
	whole := io.NewSectionReader(file, 0, size)
	files := archive{}
	for members, count := tar.NewReader(whole), 0; count < maxListed; count++ {
		header, err := members.Next()
		switch {
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil && count == 0:
			return nil, fs.Errorf(syscall.EINVAL, "it is not a tar archive, as an export is; if it is compressed, unpack it first")
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return nil, fs.Errorf(syscall.EIO, "it is damaged or cut short (%w); copy or export it again", err)
		}
		if offset, _ := whole.Seek(0, io.SeekCurrent); header.Typeflag == tar.TypeReg && len(header.Name) <= syscall.NAME_MAX {
			files[path.Clean(header.Name)] = io.NewSectionReader(file, offset, header.Size)
		}
	}
	return nil, fs.Errorf(syscall.E2BIG, "it has over %d files, which is the limit", maxListed)
}

func (a archive) Get(_ context.Context, key string, limit int64) ([]byte, string, error) {
	switch file := a[key]; {
	case file == nil:
		return nil, "", errMissing(key)
	case file.Size() > limit:
		return nil, "", errTooLarge(key, limit)
	default:
		content, err := readRange(file, key, 0, file.Size())
		return content, "", err
	}
}

func (a archive) GetRange(_ context.Context, key string, offset, length int64) ([]byte, error) {
	if a[key] == nil {
		return nil, errMissing(key)
	}
	return readRange(a[key], key, offset, length)
}

func (a archive) List(_ context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for key, file := range a {
		if path.Dir(key) == folder {
			sizes[path.Base(key)] = file.Size()
		}
	}
	return sizes, nil
}
