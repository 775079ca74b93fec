package templates

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"harness/fs"
)

// archives are open uploads, by hash.
type archives map[string]*os.File

func (a archives) close() {
	for _, file := range a {
		_ = file.Close() // it was only read
	}
}

// context returns one tar that has each archive in a folder named by its hash.
// The builder stops reading at its own limits, which also bound what a small gzip can grow to.
func (a archives) context() io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer a.close()
		joined := tar.NewWriter(writer)
		for hash, file := range a {
			if err := addBelow(joined, hash, file); err != nil {
				writer.CloseWithError(err)
				return
			}
		}
		writer.CloseWithError(joined.Close())
	}()
	return reader
}

func addBelow(joined *tar.Writer, folder string, file io.Reader) (err error) {
	buffered := bufio.NewReader(file)
	file = buffered
	if head, _ := buffered.Peek(2); string(head) == "\x1f\x8b" {
		if file, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !filepath.IsLocal(header.Name) || header.Typeflag == tar.TypeLink && !filepath.IsLocal(header.Linkname):
			return fs.Errorf(syscall.EINVAL, "the uploaded file %.200q is outside the template's folder", header.Name)
		case header.Typeflag == tar.TypeLink:
			header.Linkname = path.Join(folder, header.Linkname)
		}
		header.Name, header.Format = path.Join(folder, header.Name), tar.FormatPAX
		if err := joined.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(joined, entries); err != nil {
			return err
		}
	}
}
