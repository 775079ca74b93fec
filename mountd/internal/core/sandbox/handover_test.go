package sandbox_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"harness/fs/local"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

func TestAHandOverHoldsOnlySoManyNames(t *testing.T) {
	for depth, want := range map[int]error{2: nil, 3: syscall.EOVERFLOW} {
		dir := t.TempDir()
		if err := os.MkdirAll(dir+strings.Repeat("/"+strings.Repeat("n", 200), depth), 0o755); err != nil {
			t.Fatal(err)
		}
		root, err := local.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		err = sandbox.HandOverWithin(t.Context(), root, guest.User{UID: uint32(os.Getuid())}, 500)
		if err := errors.Join(err, root.Close()); !errors.Is(err, want) {
			t.Errorf("%d listings, where two fit, give %v", depth, err)
		}
	}
}
