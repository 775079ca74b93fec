// Package fault makes errors whose kind is an errno and whose text is a sentence.
package fault

import (
	"fmt"
	"syscall"
)

// Errorf returns an error of the given kind whose text is the sentence alone.
func Errorf(kind syscall.Errno, format string, args ...any) error {
	return &kindError{kind: kind, sentence: fmt.Errorf(format, args...)}
}

// Damage is the error for files of a store that a repair must mend.
func Damage(format string, args ...any) error {
	return Errorf(syscall.EIO, format+"; run harness repair", args...)
}

// Closed is the error for a call on something that has been closed.
func Closed(what string) error {
	return Errorf(syscall.EBADF, "the %s is closed", what)
}

type kindError struct {
	kind     syscall.Errno
	sentence error
}

func (e *kindError) Error() string   { return e.sentence.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.sentence} }
