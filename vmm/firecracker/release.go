package firecracker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

const (
	maxChecksum = 4 << 10
	maxArchive  = 256 << 20
	maxBinary   = 256 << 20
	// maxSilence ends a download that makes no progress, as behind a firewall
	// that drops packets.
	maxSilence = 10 * time.Second
)

// A release is laid out as Firecracker publishes them:
// BASE/vVERSION/firecracker-vVERSION-x86_64.tgz, with .sha256.txt beside it.
type release struct {
	base, version string
	silence       time.Duration
}

func (r release) binaryName() string { return "firecracker-v" + r.version + "-x86_64" }

// fetch leaves the verified binary in dir and returns its path.
func (r release) fetch(ctx context.Context, dir string) (string, error) {
	name := r.binaryName() + ".tgz"
	url := fmt.Sprintf("%s/v%s/%s", strings.TrimRight(r.base, "/"), r.version, name)
	var listing bytes.Buffer
	if err := r.get(ctx, url+".sha256.txt", &listing, maxChecksum); err != nil {
		return "", err
	}
	want, err := parseChecksum(listing.String(), name)
	if err != nil {
		return "", err
	}

	archive, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	defer archive.Close()
	sum := sha256.New()
	if err := r.get(ctx, url, io.MultiWriter(archive, sum), maxArchive); err != nil {
		return "", err
	}
	if got := sum.Sum(nil); !bytes.Equal(got, want) {
		return "", fs.Errorf(syscall.EBADMSG, "%s has SHA-256 %x, but its checksum file says %x", url, got, want)
	}
	binary := filepath.Join(dir, r.binaryName())
	return binary, extract(io.NewSectionReader(archive, 0, maxArchive), binary)
}

func (r release) get(ctx context.Context, url string, w io.Writer, limit int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(r.silence, func() {
		cancel(fs.Errorf(syscall.ETIMEDOUT, "%s sent nothing for %v", url, r.silence))
	})
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// The checksum is of the archive as it lies there, still compressed.
	request.Header.Set("Accept-Encoding", "identity")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fs.Errorf(syscall.EIO, "%s answered %s", url, reply.Status)
	}
	for total := int64(0); total <= limit; {
		watchdog.Reset(r.silence)
		n, err := io.CopyN(w, reply.Body, 4<<10)
		if total += n; errors.Is(err, io.EOF) && total <= limit {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("downloading %s: %w", url, err))
		}
	}
	return fs.Errorf(syscall.EFBIG, "%s is larger than %d bytes", url, limit)
}

// parseChecksum finds a file's line in the output of sha256sum.
func parseChecksum(listing, name string) ([]byte, error) {
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if len(fields) != 2 || strings.TrimPrefix(fields[1], "*") != name {
			continue
		}
		if sum, err := hex.DecodeString(fields[0]); err == nil && len(sum) == sha256.Size {
			return sum, nil
		}
	}
	return nil, fs.Errorf(syscall.EBADMSG, "the checksum file has no SHA-256 for %s", name)
}

// extract writes the archive's file that has the same base name as target.
func extract(archive io.Reader, target string) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("reading the archive: %w", err)
	}
	for members := tar.NewReader(plain); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return fs.Errorf(syscall.EBADMSG, "the archive holds no %s", filepath.Base(target))
		} else if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		if member.Typeflag != tar.TypeReg || path.Base(member.Name) != filepath.Base(target) {
			continue
		}
		if member.Size > maxBinary {
			return fs.Errorf(syscall.EFBIG, "%s is larger than %d bytes", member.Name, maxBinary)
		}
		return writeExecutable(target, members)
	}
}

func writeExecutable(path string, content io.Reader) error {
	// A child forked meanwhile would hold the file open for writing until its
	// exec, and running the file would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(0o755), file.Sync(), file.Close())
}
