// Package download gets a back end's programs from a published tar archive. It
// unpacks nothing until the archive matches its checksum.
package download

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	_ "crypto/sha256" // for crypto.SHA256
	_ "crypto/sha512" // for crypto.SHA512
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

const (
	maxChecksum = 4 << 10
	maxArchive  = 512 << 20
	// maxSilence ends a download that makes no progress, as behind a firewall
	// that drops packets.
	maxSilence = 10 * time.Second
)

// An Archive is one published release.
type Archive struct {
	URL string
	// Hash is what the file at URL+SumSuffix has, in the form that sha256sum prints.
	Hash      crypto.Hash
	SumSuffix string
	// Decompress turns the archive into a plain tar.
	Decompress func(io.Reader) (io.Reader, error)
	// Place returns where a file of the archive goes, or "" to leave it out.
	Place func(member string) string

	silence time.Duration
}

// Fetch unpacks the archive's programs in dir. It fails unless program is among them.
func (a Archive) Fetch(ctx context.Context, dir, program string) error {
	var listing bytes.Buffer
	if err := a.get(ctx, a.URL+a.SumSuffix, &listing, maxChecksum); err != nil {
		return err
	}
	want, err := parseChecksum(listing.String(), path.Base(a.URL), a.Hash)
	if err != nil {
		return err
	}

	packed, err := os.CreateTemp(dir, "archive-")
	if err != nil {
		return err
	}
	defer os.Remove(packed.Name())
	defer packed.Close()
	sum := a.Hash.New()
	if err := a.get(ctx, a.URL, io.MultiWriter(packed, sum), maxArchive); err != nil {
		return err
	}
	if got := sum.Sum(nil); !bytes.Equal(got, want) {
		return fs.Errorf(syscall.EBADMSG, "%s has %v %x, but its checksum file says %x", a.URL, a.Hash, got, want)
	}
	return a.unpack(io.NewSectionReader(packed, 0, maxArchive), dir, program)
}

func (a Archive) get(ctx context.Context, url string, w io.Writer, limit int64) error {
	silence := cmp.Or(a.silence, maxSilence)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() {
		cancel(fs.Errorf(syscall.ETIMEDOUT, "%s sent nothing for %v", url, silence))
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
		watchdog.Reset(silence)
		n, err := io.CopyN(w, reply.Body, 4<<10)
		if total += n; errors.Is(err, io.EOF) && total <= limit {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("downloading %s: %w", url, err))
		}
	}
	return fs.Errorf(syscall.EFBIG, "%s is larger than %d bytes", url, limit)
}

// parseChecksum finds a file's line in the output of sha256sum or its like.
func parseChecksum(listing, name string, hash crypto.Hash) ([]byte, error) {
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if len(fields) != 2 || strings.TrimPrefix(fields[1], "*") != name {
			continue
		}
		if sum, err := hex.DecodeString(fields[0]); err == nil && len(sum) == hash.Size() {
			return sum, nil
		}
	}
	return nil, fs.Errorf(syscall.EBADMSG, "the checksum file has no %v for %s", hash, name)
}
