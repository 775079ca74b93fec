package api

import (
	"bytes"

	"harness/mountd/internal/ops"
)

func desktopRoutes() []route {
	sendPicture := func(q *request, picture []byte) error { return q.sendStream(bytes.NewReader(picture)) }
	return []route{
		{"GET /sandboxes/{id}/desktop/screen.png", "Get a picture of the desktop", asksThen(ops.Screenshot{}, sendPicture).sending("image/png").uncached().inBulk()},
		{"POST /sandboxes/{id}/desktop/actions", "Use the pointer, the keyboard or the browser", asks(ops.Desktop{})},
	}
}
