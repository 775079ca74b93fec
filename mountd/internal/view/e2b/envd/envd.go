// Package envd serves what E2B's SDKs ask of the program of that name in E2B's guests.
package envd

import (
	"net/http"

	"harness/mountd/internal/view/e2b/call"
)

// New returns the handler of requests whose caller and sandbox are known.
func New(call.Config) http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		call.From(r.Context()).Refuse(call.Lacks("commands and files"))
	})
}
