package tree

import (
	"context"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
)

// maxHeld bounds the text that an open events file keeps for a reader who goes back.
const maxHeld = 32 << 20

// A trailFile is an audit trail. It has a size only while it is open, and
// then only grows, so that tail -f can follow it.
type trailFile struct {
	isFile
	t    *tree
	name string // as in ops.Trail
}

// trailsDir lists nothing, and finds the trail of any sandbox, removed or not.
func (t *tree) trailsDir() node {
	return folder{modified: t.started, children: func() []child { return nil }, find: func(name string) node {
		if t.run(context.Background(), ops.Trail{Name: name}) != nil {
			return nil
		}
		return trailFile{t: t, name: name}
	}}
}

func (f trailFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|0o444, 0, time.Now(), fs.Control), nil
}

func (f trailFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EACCES
	}
	follow, err := ops.Ask(ctx, f.t.do, ops.Trail{Name: f.name})
	if err != nil {
		return nil, err
	}
	return &trailHandle{follow: follow, modified: f.t.started}, nil
}

type trailHandle struct {
	mu       sync.Mutex
	follow   ops.Follower
	start    int64 // the offset of text
	text     []byte
	modified time.Time
}

func (h *trailHandle) catchUp() error {
	events, _, err := h.follow()
	if len(events) > 0 && len(h.text) > maxHeld {
		h.start, h.text = h.start+maxHeld/2, h.text[maxHeld/2:]
	}
	for _, event := range events {
		h.text, h.modified = append(append(h.text, event.String()...), '\n'), event.Time
	}
	return err
}

func (h *trailHandle) Stat(context.Context) (fs.Attr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.catchUp()
	return newAttr(syscall.S_IFREG|0o444, h.start+int64(len(h.text)), h.modified, fs.Control), err
}

func (h *trailHandle) Read(_ context.Context, p []byte, off int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.catchUp(); err != nil {
		return 0, err
	}
	if off < h.start {
		return 0, fs.Errorf(syscall.ESPIPE, "those events are no longer held; open the file again")
	}
	return copy(p, h.text[min(off-h.start, int64(len(h.text))):]), nil
}

func (*trailHandle) Close() error { return nil }
