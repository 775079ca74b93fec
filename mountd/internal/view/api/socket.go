package api

import (
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/coder/websocket"

	"harness/fs"
)

// upgrade serves the request as a WebSocket. A guest's is counted for as long as that lasts.
func (q *request) upgrade(serve func(*websocket.Conn)) error {
	if !strings.EqualFold(q.r.Header.Get("Upgrade"), "websocket") {
		q.w.Header().Set("Upgrade", "websocket")
		return statusError{http.StatusUpgradeRequired, fs.Errorf(syscall.EINVAL, "this route is a WebSocket; connect with a client for those")}
	}
	if q.caller.IsGuest() {
		if !q.sockets.enter(q.caller.ID, maxGuestSockets) {
			return fs.Errorf(syscall.EDQUOT, "a guest may have %d WebSockets open; close one, or use POST exec", maxGuestSockets)
		}
		defer q.sockets.leave(q.caller.ID)
	}
	if socket, err := websocket.Accept(q.w, q.r, nil); err == nil { // else Accept has answered
		serve(socket)
	}
	return nil
}

// upgradeToConn is upgrade for a protocol whose bytes go in binary messages.
func (q *request) upgradeToConn(serve func(net.Conn)) error {
	return q.upgrade(func(socket *websocket.Conn) { serve(websocket.NetConn(q.context(), socket, websocket.MessageBinary)) })
}
