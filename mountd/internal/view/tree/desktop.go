package tree

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/desktop"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
)

// withDesktop adds the desktop's folder to the children of a sandbox that has one.
func (t *tree) withDesktop(s *sandbox.Sandbox, others []child) []child {
	if desktop.Check(s) != nil {
		return others
	}
	children := func() []child {
		return []child{
			{"ctl", ctlFile{ctl.Desktop(t.do, s), &s.Backlog, t.describer(ops.DescribeDesktop{On: ops.At(s)})}},
			{"err", errFile(&s.Backlog, s.DesktopRefusal.Refusal)},
			{"screen.png", pictureFile{t: t, s: s}},
		}
	}
	return append(others, child{"desktop", controlDir{folder{modified: s.Info().Created, children: children}, t.temporary, s.ID() + "/desktop/"}})
}

// A pictureFile has no size, since only the guest could tell it.
type pictureFile struct {
	isFile
	t *tree
	s *sandbox.Sandbox
}

func (pictureFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|0o444, 0, time.Now(), fs.Control), nil
}

func (f pictureFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EACCES
	}
	return &pictureHandle{pictureFile: f, hurried: flags&syscall.O_NONBLOCK != 0}, nil
}

// A pictureHandle shows one picture throughout, as viewers seek back and forth.
type pictureHandle struct {
	pictureFile
	hurried bool // as grep -r is, which must end by itself and without complaint

	mu      sync.Mutex
	picture []byte
}

const hurriedPictureTime = 10 * time.Second

func (h *pictureHandle) take(ctx context.Context) ([]byte, error) {
	if h.hurried {
		ctx, cancel := context.WithTimeout(ctx, hurriedPictureTime)
		defer cancel()
		picture, _ := ops.Ask(ctx, h.t.do, ops.Screenshot{On: ops.At(h.s)})
		return append([]byte{}, picture...), nil
	}
	if err := h.s.Backlog.Wait(ctx); err != nil {
		return nil, err
	}
	picture, err := ops.Ask(ctx, h.t.do, ops.Screenshot{On: ops.At(h.s)})
	if err != nil && ctx.Err() == nil {
		h.s.DesktopRefusal.Report(fmt.Errorf("screen.png: %w", err))
	}
	return picture, err
}

func (h *pictureHandle) Read(ctx context.Context, p []byte, off int64) (n int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.picture == nil {
		if h.picture, err = h.take(ctx); err != nil {
			return 0, err
		}
	}
	return copy(p, h.picture[min(off, int64(len(h.picture))):]), nil
}

func (*pictureHandle) Close() error { return nil }
