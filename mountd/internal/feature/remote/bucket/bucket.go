// Package bucket reads and writes whole files by key, in a folder, an S3 bucket
// or a tar archive. It knows nothing of what they hold.
//
// A file is seen whole or not at all, and is durable once written. Every answer
// is bounded. A missing file is ENOENT, a lost race ESTALE, a full bucket
// ENOSPC, a denial EACCES, and a bucket that does not serve EHOSTUNREACH. EIO
// from S3 always means that the file is damaged.
package bucket

import (
	"context"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// maxListed bounds the files of one folder.
const maxListed = 1 << 20

// A Reader reads files. Keys have slashes between their parts.
type Reader interface {
	// Get refuses a file of more than limit bytes. The version is for Swap.
	Get(ctx context.Context, key string, limit int64) (content []byte, version string, err error)
	// GetRange returns exactly that many bytes.
	GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// List returns the sizes of the files in a folder, by name.
	List(ctx context.Context, folder string) (map[string]int64, error)
}

// A Writer makes or replaces files.
type Writer interface {
	Put(ctx context.Context, key string, content []byte) error
}

// A Bucket is a place that several hosts may use at once.
type Bucket interface {
	Reader
	Writer
	// Swap is Put if the file has that version or, for "", does not exist.
	Swap(ctx context.Context, key string, content []byte, version string) error
	Delete(ctx context.Context, key string) error
}

// Open reads s3://BUCKET/PREFIX, an absolute path or a file:// URL, and also
// returns its plain spelling. It touches nothing.
func Open(address string) (b Bucket, plain string, err error) {
	scheme, rest, isURL := strings.Cut(address, "://")
	switch scheme = strings.ToLower(scheme); {
	case isURL && scheme == "s3":
		return openS3("s3://" + strings.TrimSpace(rest)) // as pasted
	case isURL && scheme == "file":
		if address, err = url.PathUnescape(strings.TrimPrefix(rest, "localhost")); err != nil {
			address = rest
		}
	case isURL:
		return nil, "", fs.Errorf(syscall.EINVAL, "a remote is s3://BUCKET/PREFIX or a folder, and %.20q is neither; for a server of your own add ?endpoint=URL", scheme+"://")
	}
	if !filepath.IsAbs(address) {
		return nil, "", fs.Errorf(syscall.EINVAL, "%.200q is relative, and the daemon does not know to what; give an absolute path or s3://BUCKET/PREFIX", address)
	}
	return folder(filepath.Clean(address)), filepath.Clean(address), nil
}

// readAll reads a file that claims to have size bytes.
func readAll(r io.Reader, key string, size, limit int64) ([]byte, error) {
	if size > limit {
		return nil, errTooLarge(key, limit)
	}
	content, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(content)) > limit {
		return nil, errTooLarge(key, limit)
	}
	return content, err
}

func readRange(r io.ReaderAt, key string, offset, length int64) ([]byte, error) {
	content := make([]byte, length)
	n, err := r.ReadAt(content, offset)
	switch {
	case n == len(content):
		return content, nil
	case err == io.EOF:
		return nil, errShort(key)
	}
	return nil, err
}

func errTooLarge(key string, limit int64) error {
	return fs.Errorf(syscall.EIO, "%s is damaged: it has over %d bytes", key, limit)
}

func errShort(key string) error { return fs.Errorf(syscall.EIO, "%s is damaged: it is cut short", key) }

func errMissing(key string) error { return fs.Errorf(syscall.ENOENT, "%s is missing", key) }

func errChanged(key string) error { return fs.Errorf(syscall.ESTALE, "%s was changed meanwhile", key) }

func errTooMany(folder string) error {
	return fs.Errorf(syscall.E2BIG, "%s/ has over %d files, which is the limit; use another prefix or folder", folder, maxListed)
}
