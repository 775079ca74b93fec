package tree

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A textFunc returns a file's text. It waits only for as long as patience
// lasts, and then answers with what there is.
type textFunc func(ctx, patience context.Context) (string, error)

// A textFile is read-only, and made afresh each time it is read from the start.
type textFile struct {
	isFile
	text textFunc
	// sized files show their size, unless their text is still being waited for:
	// some readers take no more bytes than stat gave, and read on if it gave 0.
	sized func(patience context.Context) bool
}

func always(context.Context) bool { return true }

// instantFile is a text that never waits.
func instantFile(text func() string) textFile {
	return textFile{sized: always, text: func(_, _ context.Context) (string, error) { return text(), nil }}
}

// settledFile is a text that waits for work that was queued before.
func settledFile(wait func(context.Context) error, text func() (string, error)) textFile {
	return textFile{
		sized: func(patience context.Context) bool { return wait(patience) == nil },
		text: func(ctx, patience context.Context) (string, error) {
			if _ = wait(patience); ctx.Err() != nil {
				return "", ctx.Err()
			}
			return text()
		},
	}
}

func errFile(backlog *sandbox.Backlog, refusal func() string) textFile {
	return settledFile(backlog.Wait, func() (string, error) { return asLine(refusal()), nil })
}

// asLine ends a text with a newline, unless it is empty.
func asLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// patienceFor returns a context that has already ended for a reader who asked
// not to wait, as grep -r does.
func patienceFor(ctx context.Context, flags int) context.Context {
	if flags&syscall.O_NONBLOCK == 0 {
		return ctx
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	return ended
}

func (f textFile) Stat(ctx context.Context) (fs.Attr, error) {
	var text string
	if none := patienceFor(ctx, syscall.O_NONBLOCK); f.sized != nil && f.sized(none) {
		text, _ = f.text(ctx, none)
	}
	return newAttr(syscall.S_IFREG|0o444, int64(len(text)), time.Now(), fs.Control), nil
}

func writes(flags int) bool { return flags&syscall.O_ACCMODE != syscall.O_RDONLY }

func (f textFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EACCES
	}
	return &textHandle{make: f.text, flags: flags}, nil
}

type textHandle struct {
	make  textFunc
	flags int

	mu   sync.Mutex
	text *string
}

func (h *textHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	h.mu.Lock()
	text := h.text
	h.mu.Unlock()
	if text == nil || off == 0 {
		made, err := h.make(ctx, patienceFor(ctx, h.flags))
		if err != nil {
			return 0, err
		}
		h.mu.Lock()
		text, h.text = &made, &made
		h.mu.Unlock()
	}
	return copy(p, (*text)[min(off, int64(len(*text))):]), nil
}

func (h *textHandle) Close() error { return nil }

// A fixedFile never changes while its name stands.
type fixedFile struct {
	isFile
	text     string
	perm     uint32
	modified time.Time
	caching  fs.Caching
}

func (f fixedFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|f.perm, int64(len(f.text)), f.modified, f.caching), nil
}

func (f fixedFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EROFS
	}
	return fs.ReadHandle(strings.NewReader(f.text)), nil
}
