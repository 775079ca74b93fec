package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"harness/fs"
	"harness/mountd/internal/lazy"
)

// A refusal is a server's answer to a request that failed. Its status is 0 if there was none.
type refusal struct {
	status        int
	code, message string
	response      *http.Response
}

func refusalOf(err error) refusal {
	said, refused := errors.AsType[smithy.APIError](err)
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case answered && refused:
		return refusal{answer.HTTPStatusCode(), said.ErrorCode(), said.ErrorMessage(), answer.Response.Response}
	case answered && answer.Response.Response != nil && answer.HTTPStatusCode() == http.StatusTooManyRequests:
		// A proxy in front of the server says so with a web page, which the library can't parse.
		return refusal{status: http.StatusTooManyRequests, response: answer.Response.Response}
	}
	return refusal{}
}

// throttled is how R2 answers more than a write a second to one key, and Amazon a busy prefix.
func (r refusal) throttled() bool {
	return r.status == http.StatusTooManyRequests || r.code == "SlowDown"
}

func (r refusal) retryAfter() time.Duration {
	seconds, _ := strconv.ParseUint(r.response.Header.Get("Retry-After"), 10, 16) // without it, we choose
	return time.Duration(seconds) * time.Second
}

// denied includes the codes for a bad session token, which Amazon sends with status 400.
func (r refusal) denied() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden ||
		slices.Contains([]string{"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}, r.code)
}

// misdirected says that the bucket is in another region, though perhaps not in which.
func (r refusal) misdirected() bool {
	return r.status == http.StatusMovedPermanently || r.status == http.StatusTemporaryRedirect ||
		r.code == "AuthorizationHeaderMalformed" || r.code == "IllegalLocationConstraintException"
}

// A region becomes part of a host name.
var regionName = lazy.Regexp(`^[a-z0-9][a-z0-9-]{0,62}$`)

// region is where the server says that the bucket is, in this answer or a redirect that led to it.
func (r refusal) region() string {
	for response := r.response; response != nil; response = response.Request.Response {
		if region := response.Header.Get("X-Amz-Bucket-Region"); regionName().MatchString(region) {
			return region
		}
		if response.Request == nil {
			break
		}
	}
	return ""
}

// explain gives EIO and ENOENT, which callers take for damage, only for what the server says of the file itself.
func (b *s3Bucket) explain(key string, err error) error {
	r := refusalOf(err)
	if r.status == 0 {
		if send, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
			err = cmp.Or(errors.Unwrap(send.Err), send.Err)
		} else if errors.Is(err, syscall.EIO) {
			return err
		}
		return fs.Errorf(syscall.EHOSTUNREACH, "it cannot be reached (%.300s); check the network and its endpoint", err.Error())
	}
	code, status := r.code, r.status
	said := fmt.Sprintf("%d %.60q: %.200q", status, code, r.message)
	switch {
	case r.throttled():
		return fs.Errorf(syscall.EHOSTUNREACH, "it keeps asking for fewer requests (%s); try again later", said)
	case code == "NoSuchBucket":
		return fs.Errorf(syscall.ENXIO, "there is no bucket %s; make it first, or check its name", b.name)
	case status == http.StatusNotFound:
		return errMissing(key)
	case status == http.StatusPreconditionFailed || code == "ConditionalRequestConflict":
		return errChanged(key)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return errShort(key)
	case status == http.StatusInsufficientStorage || strings.Contains(code, "Quota") || strings.Contains(code, "StorageFull"):
		return fs.Errorf(syscall.ENOSPC, "it is full (%s); make room there, and try again", said)
	case r.denied():
		return fs.Errorf(syscall.EACCES, "it denies access to %s (%s); check the daemon's AWS credentials, and the bucket's policy and quota", key, said)
	case status == http.StatusNotImplemented:
		return fs.Errorf(syscall.ENOTSUP, "it lacks something that harness needs, such as conditional writes (%s)", said)
	case status >= http.StatusInternalServerError:
		return fs.Errorf(syscall.EHOSTUNREACH, "it failed on %s (%s); it may be full or starting, so look there and try again", key, said)
	}
	return fs.Errorf(syscall.EHOSTUNREACH, "it refused a request for %s (%s); check its region and endpoint", key, said)
}
