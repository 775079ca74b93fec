package call

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/web"
)

// A Failure is the body of a refusal.
type Failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// FailureOf describes an error.
func FailureOf(err error) *Failure { return &Failure{Code: Status(err), Message: err.Error()} }

type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// WithStatus chooses the status of an error, where that of its kind is not the one that the SDKs look for.
func WithStatus(status int, err error) error { return statusError{status, err} }

// Status returns the status that an error is answered with.
func Status(err error) int {
	if chosen, ok := errors.AsType[statusError](err); ok {
		return chosen.status
	}
	return web.StatusOf(fs.Errno(err))
}

// Lacks refuses a feature of E2B's that harness does not have.
func Lacks(feature string) error {
	return WithStatus(http.StatusNotImplemented, fs.Errorf(syscall.ENOSYS, "harness does not have this feature of E2B: %s", feature))
}

// Unauthorized refuses a request for its credentials.
func Unauthorized(problem string) error {
	return WithStatus(http.StatusUnauthorized, fs.Errorf(syscall.EACCES, "%s", problem))
}

// ErrNotRunning refuses a request for the guest of a sandbox that is gone or
// paused. The SDKs know it by its status and the words "was not found".
func ErrNotRunning(id string) error {
	return WithStatus(http.StatusBadGateway, fs.Errorf(syscall.ENOENT, "The sandbox was not found: %.80q is not running", id))
}

// Refuse answers with an error. If the answer has begun, it cuts the connection,
// so that a part cannot pass for the whole.
func (c *Call) Refuse(err error) {
	if c.begun {
		panic(http.ErrAbortHandler)
	}
	if c.Key != nil && c.Key.Life().Err() != nil && errors.Is(err, context.Canceled) {
		err = Unauthorized("the API key was revoked; make one with harness token create --e2b")
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = fs.Errorf(syscall.EFBIG, "the body is over the limit of %s; send less, or raise the limits in config.toml", sandbox.FormatSize(tooLarge.Limit))
	}
	failure := FailureOf(err)
	if failure.Code == http.StatusInternalServerError && c.R.Context().Err() == nil {
		c.Host.Log.Warn("request to E2B's API failed", "route", c.R.Pattern, "error", err)
	}
	c.W.Header().Del("Content-Length")
	_ = c.Send(failure.Code, failure)
}
