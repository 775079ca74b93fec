package tree

import (
	"cmp"
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
)

type ctlFile struct {
	target   ctl.Target
	backlog  *sandbox.Backlog
	describe func(context.Context) (string, error)
}

// describer makes the describe of a ctl whose lines are an operation's result.
func (t *tree) describer(request ops.Typed[[]ops.Line]) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		lines, err := ops.Ask(ctx, t.do, request)
		return ctl.Text(lines), err
	}
}

func (ctlFile) kind() uint32 { return syscall.S_IFREG }

// controlAttr is that of a file that acts. Its time stands still, because
// editing tools refuse to write a file that changed since they read it.
func controlAttr() fs.Attr { return newAttr(syscall.S_IFREG|0o644, 0, time.Unix(0, 0), fs.Control) }

func (ctlFile) Stat(context.Context) (fs.Attr, error) { return controlAttr(), nil }

func (f ctlFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	text := &textHandle{flags: flags, make: func(ctx, patience context.Context) (string, error) {
		_ = f.backlog.Wait(patience)
		text, err := f.describe(ctx)
		return text, cmp.Or(ctx.Err(), err)
	}}
	if !writes(flags) {
		return text, nil
	}
	return &ctlHandle{text: text, backlog: f.backlog, lines: f.target.Lines(), busy: make(chan struct{}, 1)}, nil
}

func (f ctlFile) replace(content []byte) error {
	linger(f.backlog.AddCommand(func(ctx context.Context) { _, _ = f.target.Run(ctx, content) }))
	return nil
}

// linger lets what is instant, such as making a job, be done by the time its
// rename returns, since a lookup cannot wait for it.
func linger(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(20 * time.Millisecond):
	}
}

type ctlHandle struct {
	text    *textHandle
	cursor  atomic.Int64 // reads would otherwise start where the writes ended
	backlog *sandbox.Backlog
	busy    chan struct{} // held while lines is in use
	lines   *ctl.Lines
}

// run returns when the caller gives up, though a command that has begun goes on.
func (h *ctlHandle) run(ctx context.Context, commands func() error) error {
	if err := h.backlog.Wait(ctx); err != nil {
		return err
	}
	select {
	case h.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-h.busy }()
		done <- commands()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *ctlHandle) Write(ctx context.Context, p []byte, _ int64) (int, error) {
	text := append([]byte(nil), p...)
	h.cursor.Store(0)
	if err := h.run(ctx, func() error { return h.lines.Write(ctx, text) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h *ctlHandle) Finish(ctx context.Context) error {
	return h.run(ctx, func() error { return h.lines.Finish(ctx) })
}

func (h *ctlHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	if off == 0 {
		h.cursor.Store(0)
	}
	n, err := h.text.Read(ctx, p, h.cursor.Load())
	h.cursor.Add(int64(n))
	return n, err
}

func (h *ctlHandle) Close() error { return nil }
