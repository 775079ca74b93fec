// Package web holds what the views that speak HTTP have in common.
package web

import (
	"net/http"
	"syscall"
)

// StatusOf returns the status that tells of a kind of error.
func StatusOf(kind syscall.Errno) int {
	switch kind {
	case syscall.EINVAL, syscall.ENAMETOOLONG, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP:
		return http.StatusBadRequest
	case syscall.EPERM, syscall.EACCES, syscall.EROFS:
		return http.StatusForbidden
	case syscall.ENOENT, syscall.ESRCH:
		return http.StatusNotFound
	case syscall.EEXIST, syscall.EBUSY, syscall.ENOTEMPTY, syscall.EHOSTDOWN, syscall.ECANCELED:
		return http.StatusConflict
	case syscall.ESTALE:
		return http.StatusPreconditionFailed
	case syscall.EFBIG, syscall.E2BIG:
		return http.StatusRequestEntityTooLarge
	case syscall.ENOTSUP, syscall.ENOEXEC, syscall.ENOSYS:
		return http.StatusUnprocessableEntity
	case syscall.EDQUOT:
		return http.StatusTooManyRequests
	case syscall.EAGAIN, syscall.ESHUTDOWN:
		return http.StatusServiceUnavailable
	case syscall.EHOSTUNREACH, syscall.ENXIO:
		return http.StatusBadGateway
	case syscall.ETIMEDOUT:
		return http.StatusGatewayTimeout
	case syscall.ENOSPC:
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}
