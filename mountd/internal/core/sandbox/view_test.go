package sandbox_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/core/coretest"
)

// A simulated guest's init has no view and lists no mounts, like that of an old commit.
func TestNothingIsWrittenBeneathTheMountsOfAnOldInit(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	box := env.Create("box")
	folder := fs.Spec{Mode: syscall.S_IFDIR | 0o755}
	if _, err := box.LiveRoot().Make(t.Context(), "run", folder); !errors.Is(err, syscall.EROFS) {
		t.Errorf("the disk gives %v", err)
	}
	if _, err := box.LiveView().Make(t.Context(), "run", folder); !errors.Is(err, syscall.ENOSYS) || !strings.Contains(err.Error(), "stop and start") {
		t.Errorf("the view gives %v", err)
	}
}
