package tree

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/ctl"
)

func resultsPath(s *sandbox.Sandbox) string { return filepath.Join(s.Dir(), "results") }

// sandboxCtl gives each map or bisect a new file, so that an earlier one that still runs can't write in it.
func (t *tree) sandboxCtl(s *sandbox.Sandbox) ctl.Target {
	return ctl.Sandbox(t.do, s).WithResults(func() (io.WriteCloser, error) {
		file, err := os.CreateTemp(s.Dir(), "results")
		if err != nil {
			return nil, err
		}
		if err := os.Rename(file.Name(), resultsPath(s)); err != nil {
			return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
		}
		return file, nil
	})
}

// resultsFile has the whole lines that the newest map or bisect of the tree has written so far.
func resultsFile(s *sandbox.Sandbox) node {
	return textFile{text: func(ctx, patience context.Context) (string, error) {
		_ = s.Backlog.Wait(patience)
		text, err := os.ReadFile(resultsPath(s))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return "", err
		}
		return string(text[:bytes.LastIndexByte(text, '\n')+1]), ctx.Err()
	}}
}
