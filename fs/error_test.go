package fs_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"harness/fs"
)

func TestErrorfIsASentenceWithAKindAndACause(t *testing.T) {
	cause := errors.New("it is locked")
	err := fs.Errorf(syscall.EBUSY, "cannot remove %s: %w", "box", cause)
	if got := err.Error(); got != "cannot remove box: it is locked" {
		t.Errorf("the text is %q", got)
	}
	if !errors.Is(err, syscall.EBUSY) || !errors.Is(err, cause) {
		t.Error("the kind or the cause is lost")
	}
}

func TestErrno(t *testing.T) {
	for _, c := range []struct {
		err  error
		want syscall.Errno
	}{
		{nil, 0},
		{syscall.ENOENT, syscall.ENOENT},
		{&os.PathError{Op: "open", Path: "x", Err: syscall.EACCES}, syscall.EACCES},
		{fmt.Errorf("outer: %w", fs.Errorf(syscall.EEXIST, "inner")), syscall.EEXIST},
		{fs.Errorf(syscall.EINVAL, "the kind wins over %w", syscall.ENOENT), syscall.EINVAL},
		{fs.Errorf(syscall.EBUSY, "the kind wins over %w", context.Canceled), syscall.EBUSY},
		{fmt.Errorf("wait: %w", context.Canceled), syscall.ECANCELED},
		{context.DeadlineExceeded, syscall.ETIMEDOUT},
		{errors.New("of no kind"), syscall.EIO},
		{syscall.EINTR, syscall.EIO},
		{syscall.Errno(0), syscall.EIO},
	} {
		if got := fs.Errno(c.err); got != c.want {
			t.Errorf("Errno(%v) = %v, want %v", c.err, got, c.want)
		}
	}
}
