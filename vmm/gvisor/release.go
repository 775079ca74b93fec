package gvisor

import (
	"cmp"
	"compress/bzip2"
	"context"
	"crypto"
	"fmt"
	"io"
	"path"
	"strings"

	"harness/vmm/internal/download"
)

const (
	pinnedVersion   = "20260817.0"
	officialRelease = "https://storage.googleapis.com/gvisor/releases/release"
)

// fetchRelease leaves runsc in dir, with the folder of helpers that it looks for beside itself.
func fetchRelease(ctx context.Context, mirror, dir string) (string, error) {
	archive := download.Archive{
		URL:        fmt.Sprintf("%s/%s/x86_64/gvisor.tar.bz2", strings.TrimRight(cmp.Or(mirror, officialRelease), "/"), pinnedVersion),
		Hash:       crypto.SHA512,
		SumSuffix:  ".sha512",
		Decompress: func(packed io.Reader) (io.Reader, error) { return bzip2.NewReader(packed), nil },
		Place: func(member string) string {
			if member == "runsc" || path.Dir(member) == "gvisor-bin" {
				return member
			}
			return ""
		},
	}
	return dir, archive.Fetch(ctx, dir, "runsc")
}
