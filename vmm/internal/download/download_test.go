package download

import (
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestASilentServerEndsTheDownload(t *testing.T) {
	for _, start := range []string{"", "0123"} {
		server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			if start != "" {
				fmt.Fprint(reply, start)
				_ = http.NewResponseController(reply).Flush()
			}
			<-r.Context().Done()
		}))
		err := Archive{URL: server.URL + "/a.tgz", silence: 50 * time.Millisecond}.Fetch(t.Context(), t.TempDir(), "a")
		server.Close()
		if !errors.Is(err, syscall.ETIMEDOUT) {
			t.Errorf("after %q: got %v, want ETIMEDOUT", start, err)
		}
	}
}

func FuzzParseChecksum(f *testing.F) {
	f.Add(strings.Repeat("ab", 32) + "  a.tgz\n")
	f.Add("00  a.tgz\n" + strings.Repeat("AB", 32) + " *a.tgz")
	f.Add(strings.Repeat("ab", 32) + "  b.tgz\n")
	f.Fuzz(func(t *testing.T, listing string) {
		sum, err := parseChecksum(listing, "a.tgz", crypto.SHA256)
		if err == nil && (len(sum) != sha256.Size || !strings.Contains(listing, "a.tgz") || !strings.Contains(strings.ToLower(listing), fmt.Sprintf("%x", sum))) {
			t.Fatalf("found %x in %q", sum, listing)
		}
	})
}
