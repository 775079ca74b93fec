package tree

import (
	"context"
	"errors"
	"os"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
)

type outputFile struct {
	isFile
	output *job.Output
}

func (f outputFile) Stat(context.Context) (fs.Attr, error) {
	size, modified := f.output.Stat()
	return newAttr(syscall.S_IFREG|0o444, size, modified, fs.Control), nil
}

func (f outputFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EACCES
	}
	return outputHandle{f, f.output.Open()}, nil
}

type outputHandle struct {
	file   fs.Node
	window *job.Window
}

// Stat lets an open output grow past the limit of what is kept, for tail -f.
func (h outputHandle) Stat(ctx context.Context) (fs.Attr, error) {
	attr, err := h.file.Stat(ctx)
	attr.Size = h.window.Size()
	return attr, err
}

func (h outputHandle) Read(_ context.Context, p []byte, off int64) (int, error) {
	return h.window.Read(p, off)
}

func (outputHandle) Close() error { return nil }

// An inputFile is a plain file until its job starts.
type inputFile struct {
	isFile
	job   *job.Job
	input job.Input
}

func (f inputFile) Stat(context.Context) (fs.Attr, error) {
	size, modified := f.job.StatInput(f.input)
	return newAttr(syscall.S_IFREG|0o644, size, modified, fs.Direct), nil
}

func (f inputFile) reported(err error) error {
	if err != nil {
		f.job.Report(err)
	}
	return err
}

func (f inputFile) SetAttr(_ context.Context, change fs.Change) error {
	if change.Size == nil {
		return nil
	}
	return f.reported(f.job.EditInput(f.input, *change.Size, func(file *os.File) error { return file.Truncate(*change.Size) }))
}

func (f inputFile) replace(content []byte) error { return f.reported(f.job.SetInput(f.input, content)) }

func (f inputFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	return inputHandle{f, flags}, truncateIfAsked(ctx, f, flags)
}

type inputHandle struct {
	inputFile
	flags int
}

func (h inputHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	file, err := os.Open(h.job.InputPath(h.input))
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return fs.ReadHandle(file).Read(ctx, p, off)
}

func (h inputHandle) Write(_ context.Context, p []byte, off int64) (n int, err error) {
	if h.flags&syscall.O_APPEND != 0 {
		off, _ = h.job.StatInput(h.input)
	}
	err = h.job.EditInput(h.input, off+int64(len(p)), func(file *os.File) error {
		n, err = file.WriteAt(p, off)
		return err
	})
	return n, h.reported(err)
}

func (inputHandle) Sync(context.Context) error { return nil }

func (inputHandle) Close() error { return nil }
