package api

import (
	"net/http"

	"github.com/coder/websocket"

	"harness/fs/ninep"
	"harness/mountd/internal/core/sandbox"
)

// serveCommitFiles speaks 9P over a WebSocket, with the files of ?ref= as its
// root. They outlast a drop of the commit for as long as the connection does.
func serveCommitFiles(w http.ResponseWriter, r *http.Request, host *sandbox.Host, s *sandbox.Sandbox) error {
	disk, err := openCommitDisk(r, host, s, r.URL.Query().Get("ref"))
	if err != nil {
		return err
	}
	defer disk.release()
	if socket, err := websocket.Accept(w, r, nil); err == nil {
		_ = ninep.Serve(websocket.NetConn(r.Context(), socket, websocket.MessageBinary), disk.root, ninep.ServeOptions{Untrusted: true, Log: host.Log})
	}
	return nil
}
