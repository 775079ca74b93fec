package local

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxXattr is the kernel's limit on a value, and on a list of names.
const maxXattr = 64 << 10

func (n node) GetXattr(_ context.Context, name string) ([]byte, error) {
	return ask(n, func(fd int) ([]byte, error) {
		return fetch(func(value []byte) (int, error) { return unix.Getxattr(procPath(fd), name, value) })
	})
}

func (n node) ListXattrs(context.Context) ([]string, error) {
	names, err := ask(n, func(fd int) ([]byte, error) {
		return fetch(func(names []byte) (int, error) { return unix.Listxattr(procPath(fd), names) })
	})
	return strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 }), err
}

func (n node) SetXattr(_ context.Context, name string, value []byte, flags int) error {
	return n.with(func(fd int) error { return unix.Setxattr(procPath(fd), name, value, flags) })
}

func (n node) RemoveXattr(_ context.Context, name string) error {
	return n.with(func(fd int) error { return unix.Removexattr(procPath(fd), name) })
}

// fetch tries a small buffer first, since most answers are short or absent.
func fetch(fill func([]byte) (int, error)) ([]byte, error) {
	buffer := make([]byte, 256)
	length, err := fill(buffer)
	if errors.Is(err, syscall.ERANGE) {
		buffer = make([]byte, maxXattr)
		length, err = fill(buffer)
	}
	if err != nil {
		return nil, err
	}
	return buffer[:length], nil
}
