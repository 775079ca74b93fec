package wire

import (
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// An Error is the body of a refusal. Its code is the name of its errno.
type Error struct {
	Sentence string `json:"error"`
	Code     string `json:"code"`
}

// ErrorOf describes err.
func ErrorOf(err error) Error {
	return Error{Sentence: err.Error(), Code: unix.ErrnoName(fs.Errno(err))}
}

// Err returns the error that was described, with its kind.
func (e Error) Err() error {
	kind := syscall.EIO
	for errno := syscall.Errno(1); errno <= unix.EHWPOISON; errno++ {
		if e.Code != "" && unix.ErrnoName(errno) == e.Code {
			kind = errno
		}
	}
	return fs.Errorf(kind, "%s", e.Sentence)
}
