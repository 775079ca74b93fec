package image

import (
	"bytes"
	"testing"
)

func TestAnInitramfsEndsWithAPage(t *testing.T) {
	for size := range 2 * 4096 {
		archive := packInitramfs([]file{{path: "init", data: make([]byte, size)}})
		if len(archive)%4096 != 0 || !bytes.HasSuffix(bytes.TrimRight(archive, "\x00"), []byte("TRAILER!!!")) {
			t.Fatalf("an init of %d bytes gave an archive of %d, which ends %q", size, len(archive), archive[len(archive)-20:])
		}
	}
}
