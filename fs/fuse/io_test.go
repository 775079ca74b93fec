package fuse

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
)

type streamHandle struct{ fs.Handle }

func (streamHandle) Stream() {}

func TestOnlyAStreamSaysTryAgain(t *testing.T) {
	plain, later := fs.ReadHandle(strings.NewReader("")), fs.Errorf(syscall.EAGAIN, "later")
	if err := unpollable(plain, later); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("a plain file gave %v", err)
	}
	if err := unpollable(streamHandle{plain}, later); !errors.Is(err, syscall.EAGAIN) {
		t.Errorf("a stream gave %v", err)
	}
}
