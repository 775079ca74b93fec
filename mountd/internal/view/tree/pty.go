package tree

import (
	"context"
	"errors"
	"io"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

type ptyFile struct {
	isFile
	t *tree
	s *sandbox.Sandbox
}

func (f ptyFile) Stat(context.Context) (fs.Attr, error) {
	size, modified := f.s.Jobs().Terminal().Stdout.Stat()
	return newAttr(syscall.S_IFREG|0o644, size, modified, fs.Control), nil
}

func (f ptyFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	switch flags & syscall.O_ACCMODE {
	case syscall.O_RDONLY:
		return outputHandle{f, f.s.Jobs().Terminal().Stdout.Open()}, nil
	case syscall.O_WRONLY:
		return keyboard{f}, nil
	default:
		return liveTerminal{keyboard{f}, f.s.Jobs().FollowTerminal(), flags}, nil
	}
}

func (f ptyFile) typeKeys(ctx context.Context, keys []byte) error {
	if err := f.t.run(ctx, ops.Type{On: ops.At(f.s), Keys: keys}); err != nil {
		return report(f.s, "pty", err)
	}
	return nil
}

func (f ptyFile) replace(keys []byte) error {
	f.s.Backlog.AddScript(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, execPatience)
		defer cancel()
		_ = f.typeKeys(ctx, keys)
	})
	return nil
}

type keyboard struct{ file ptyFile }

func (k keyboard) Write(ctx context.Context, p []byte, _ int64) (int, error) {
	err := k.file.s.Backlog.Wait(ctx)
	if err == nil {
		err = k.file.typeKeys(ctx, p)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (keyboard) Read(context.Context, []byte, int64) (int, error) { return 0, syscall.EBADF }

func (keyboard) Close() error { return nil }

type liveTerminal struct {
	keyboard
	reader *job.Reader
	flags  int
}

func (liveTerminal) Stream() {}

func (t liveTerminal) Read(ctx context.Context, p []byte, _ int64) (int, error) {
	n, err := t.reader.Read(patienceFor(ctx, t.flags), p)
	switch {
	case errors.Is(err, io.EOF):
		return 0, nil
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return 0, syscall.EAGAIN
	}
	return n, err
}

func (t liveTerminal) Close() error {
	t.reader.Close()
	return nil
}

func screenFile(s *sandbox.Sandbox) node {
	return textFile{text: func(ctx, _ context.Context) (string, error) { return s.Jobs().Screen(ctx) }}
}
