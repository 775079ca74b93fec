package envd

import (
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"syscall"

	"connectrpc.com/connect"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
)

// isGone tells a missing sandbox from a missing file, for which an SDK's exists would answer no.
func isGone(c *call.Call) bool { return !c.Sandbox.Listed() }

// errGone has the words that the SDKs use themselves when they find a sandbox gone.
func errGone(c *call.Call) error {
	return fmt.Errorf("%w; the sandbox was killed or reached its end of life during this call", call.ErrNotRunning(c.Sandbox.ID()))
}

// rpcError gives an error the code by which the SDKs choose their exception.
func rpcError(r rpc, err error) error {
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return err
	}
	switch {
	case isGone(r.Call):
		return connect.NewError(connect.CodeUnavailable, errGone(r.Call))
	case errors.Is(err, ops.ErrNoUser):
		return connect.NewError(connect.CodeUnauthenticated, err)
	}
	return connect.NewError(codeOf(fs.Errno(err)), err)
}

func codeOf(kind syscall.Errno) connect.Code {
	switch kind {
	case syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.E2BIG, syscall.EFBIG, syscall.ENOEXEC:
		return connect.CodeInvalidArgument
	case syscall.ENOENT, syscall.ESRCH, syscall.EPIPE:
		return connect.CodeNotFound
	case syscall.EEXIST:
		return connect.CodeAlreadyExists
	case syscall.EPERM, syscall.EACCES, syscall.EROFS:
		return connect.CodePermissionDenied
	case syscall.EDQUOT, syscall.EMFILE:
		return connect.CodeResourceExhausted
	case syscall.ENOSYS, syscall.ENOTSUP:
		return connect.CodeUnimplemented
	case syscall.ELOOP, syscall.EBUSY, syscall.ENOTEMPTY, syscall.EXDEV, syscall.ENOSPC, syscall.EOVERFLOW:
		return connect.CodeFailedPrecondition
	case syscall.ECANCELED:
		return connect.CodeAborted
	case syscall.ETIMEDOUT:
		return connect.CodeDeadlineExceeded
	case syscall.EHOSTDOWN, syscall.EAGAIN, syscall.ESHUTDOWN:
		return connect.CodeUnavailable
	}
	return connect.CodeInternal
}

// plainError is rpcError for the routes of plain HTTP.
func plainError(c *call.Call, err error) error {
	switch {
	case isGone(c):
		return errGone(c)
	case errors.Is(err, ops.ErrNoUser):
		return call.WithStatus(http.StatusUnauthorized, err)
	case errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader):
		return call.WithStatus(http.StatusBadRequest, err)
	}
	return err
}
