package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path/filepath"
)

// extractDeb differs from dpkg-deb --extract in following the links into /usr.
func extractDeb(ctx context.Context, deb, dir string) error {
	return pipeDeb(ctx, deb, func(r io.Reader) error {
		cmd := gnuTar().command(ctx, "--extract", "--file=-", "--keep-directory-symlink", "--no-same-owner", "--same-permissions")
		cmd.Dir, cmd.Stdin = dir, r
		return run(ctx, cmd)
	})
}

// readDeb calls visit for each file that a package would install.
func readDeb(ctx context.Context, deb string, visit func(*tar.Header, io.Reader) error) error {
	return pipeDeb(ctx, deb, func(r io.Reader) error { return readTar(r, visit) })
}

// pipeDeb gives consume a package's files as a tar archive.
func pipeDeb(ctx context.Context, deb string, consume func(io.Reader) error) error {
	return pipe(func(w io.Writer) error {
		cmd := dpkgDeb().command(ctx, "--fsys-tarfile", deb)
		cmd.Stdout = w
		return run(ctx, cmd)
	}, consume)
}

// readTar gives visit clean, absolute names.
func readTar(r io.Reader, visit func(*tar.Header, io.Reader) error) error {
	files := tar.NewReader(r)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		header.Name = filepath.Join("/", header.Name)
		if err := visit(header, files); err != nil {
			return err
		}
	}
}
