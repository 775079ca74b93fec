// Package api shows the sandboxes over HTTP. It is a view of the same core as
// the file tree, with the same errors.
package api

import (
	"encoding/json"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/sandbox"
	"harness/mountd/internal/wire"
)

// New returns the routes. The caller decides who reaches them.
func New(host *sandbox.Host) http.Handler {
	mux := http.NewServeMux()
	onSandbox := func(pattern string, serve func(http.ResponseWriter, *http.Request, *sandbox.Sandbox) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s, err := host.Find(r.PathValue("id"))
			if err == nil {
				err = s.Backlog.Wait(r.Context())
			}
			if err == nil {
				err = serve(w, r, s)
			}
			if err != nil {
				refuse(w, err)
			}
		})
	}
	onSandbox("GET /sandboxes/{id}/exec/ws", serveExec)
	onSandbox("GET /sandboxes/{id}/9p", func(w http.ResponseWriter, r *http.Request, s *sandbox.Sandbox) error {
		return serveCommitFiles(w, r, host, s)
	})
	return mux
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch fs.Errno(err) {
	case syscall.ENOENT:
		status = http.StatusNotFound
	case syscall.EINVAL:
		status = http.StatusBadRequest
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(wire.ErrorOf(err))
}
