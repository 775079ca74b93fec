package api

import (
	"context"
	"reflect"

	"harness/mountd/internal/feature/desktop"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

const pngFile = "image/png"

func desktopRoutes() []route {
	return []route{
		{"GET /sandboxes/{id}/desktop/screen.png", reading, "Get a picture of the desktop", streams(pngFile, getPicture)},
		{"GET /sandboxes/{id}/desktop/ctl", reading, "Read the desktop's ctl", streams(plainText, readDesktopCtl)},
		{"POST /sandboxes/{id}/desktop/ctl", writing, "Run lines of the desktop's ctl", gives(writeDesktopCtl).reading(reflect.TypeFor[wire.Ctl]())},
	}
}

func getPicture(q *request) error {
	return q.inBulk(func() error {
		picture, err := desktop.Picture(q.context(), q.sandbox)
		if err != nil {
			return err
		}
		q.w.Header().Set("Content-Type", pngFile)
		q.w.Header().Set("Cache-Control", "no-store")
		_, err = q.w.Write(picture)
		return err
	})
}

func readDesktopCtl(q *request) error {
	if err := desktop.Check(q.sandbox); err != nil {
		return err
	}
	return q.sendText(ctl.DescribeDesktop())
}

// Whoever may run a command in the guest can do all of this anyway.
func writeDesktopCtl(q *request) (wire.Done, error) {
	if err := desktop.Check(q.sandbox); err != nil {
		return wire.Done{}, err
	}
	return q.runLines(ctl.Desktop(q.sandbox), func(_ context.Context, command ctl.Command, run func([]string) error) error {
		return run(command.Words)
	})
}
