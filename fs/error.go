package fs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
)

// Errorf returns an error of the given kind whose text is the sentence alone.
func Errorf(kind syscall.Errno, format string, args ...any) error {
	return &kindError{kind: kind, sentence: fmt.Errorf(format, args...)}
}

type kindError struct {
	kind     syscall.Errno
	sentence error
}

func (e *kindError) Error() string { return e.sentence.Error() }

// The kind comes first, so that it wins over any errno in the cause.
func (e *kindError) Unwrap() []error { return []error{e.kind, e.sentence} }

// Errno returns the kind of err: 0 for nil, and EIO if it has none. It never
// returns EINTR, which makes Go and Python repeat a call that has taken effect.
func Errno(err error) syscall.Errno {
	var kind syscall.Errno
	switch {
	case err == nil:
		return 0
	case errors.As(err, &kind) && kind != 0 && kind != syscall.EINTR:
		return kind
	case errors.Is(err, context.Canceled):
		return syscall.ECANCELED
	case errors.Is(err, context.DeadlineExceeded):
		return syscall.ETIMEDOUT
	}
	return syscall.EIO
}
