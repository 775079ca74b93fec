package image

import (
	"context"
	"io"
	"syscall"
)

func writeDebian(context.Context, *build, io.Writer) error { return syscall.ENOSYS }
