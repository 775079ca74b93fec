package proc

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// read makes a third of the system calls that os.ReadFile does, while a caller waits.
func read(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	for text := make([]byte, 0, 2<<10); ; text = slices.Grow(text, 1) {
		n, err := unix.Read(fd, text[len(text):cap(text)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || n == 0:
			return string(text), err
		default:
			text = text[:len(text)+n]
		}
	}
}
