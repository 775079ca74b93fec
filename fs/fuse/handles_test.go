package fuse_test

import (
	"context"
	"strings"
	"sync"
	"time"

	"harness/fs"
)

type text string

func (t text) Read(_ context.Context, p []byte, off int64) (int, error) {
	return copy(p, t[min(off, int64(len(t))):]), nil
}
func (text) Close() error { return nil }

// noise reads as whatever was in the buffer, at no cost.
type noise struct{ text }

func (noise) Read(_ context.Context, p []byte, _ int64) (int, error) { return len(p), nil }

type discard struct{ text }

func (discard) Write(_ context.Context, p []byte, _ int64) (int, error) { return len(p), nil }

// ctl acts on each write.
type ctl struct {
	text
	w *world
}

func (c ctl) Write(ctx context.Context, p []byte, _ int64) (int, error) {
	c.w.note("command %s", strings.TrimSpace(string(p)))
	return len(p), c.w.obey(ctx, string(p))
}

func (c ctl) Close() error {
	c.w.note("closed")
	return nil
}

// batch acts on all that was written, when it is finished.
type batch struct {
	text
	w      *world
	mu     sync.Mutex
	script []byte
}

func (b *batch) Write(_ context.Context, p []byte, _ int64) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.script = append(b.script, p...)
	return len(p), nil
}

func (b *batch) Finish(ctx context.Context) error {
	b.mu.Lock()
	script := strings.Join(strings.Fields(string(b.script)), " ")
	b.mu.Unlock()
	// A close that does not wait is then over before the note is made.
	time.Sleep(10 * time.Millisecond)
	err := b.w.obey(ctx, script)
	b.w.note("finished [%s]", script)
	return err
}

func (b *batch) Close() error {
	b.w.note("closed")
	return nil
}

// echo is a stream that gives back what it is given.
type echo chan byte

func (echo) Stream()      {}
func (echo) Close() error { return nil }

func (e echo) Write(_ context.Context, p []byte, _ int64) (int, error) {
	for _, key := range p {
		e <- key
	}
	return len(p), nil
}

func (e echo) Read(ctx context.Context, p []byte, _ int64) (int, error) {
	select {
	case p[0] = <-e:
		return 1, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// noted notes the reads and writes of a handle. A write of "gate" waits.
type noted struct {
	w *world
	fs.Handle
}

func (n noted) Read(ctx context.Context, p []byte, off int64) (int, error) {
	n.w.note("read %d", len(p))
	return n.Handle.Read(ctx, p, off)
}

func (n noted) Write(ctx context.Context, p []byte, off int64) (int, error) {
	n.w.note("write %d", len(p))
	if err := n.w.obey(ctx, string(p)); err != nil {
		return 0, err
	}
	return n.Handle.(fs.Writer).Write(ctx, p, off)
}
