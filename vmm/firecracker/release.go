package firecracker

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"harness/vmm/internal/download"
)

const (
	pinnedVersion   = "1.16.1"
	officialRelease = "https://github.com/firecracker-microvm/firecracker/releases/download"
)

func fetchRelease(ctx context.Context, mirror, dir string) (string, error) {
	const program = "firecracker-v" + pinnedVersion + "-x86_64"
	archive := download.Archive{
		URL:        fmt.Sprintf("%s/v%s/%s.tgz", strings.TrimRight(cmp.Or(mirror, officialRelease), "/"), pinnedVersion, program),
		Hash:       crypto.SHA256,
		SumSuffix:  ".sha256.txt",
		Decompress: func(packed io.Reader) (io.Reader, error) { return gzip.NewReader(packed) },
		Place: func(member string) string {
			if path.Base(member) == program {
				return program
			}
			return ""
		},
	}
	return filepath.Join(dir, program), archive.Fetch(ctx, dir, program)
}
