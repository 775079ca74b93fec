package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/livefile"
)

// install copies a harness from the host's cache into a guest that was made without it.
func (t *Team) install(ctx context.Context, h catalog.Harness, report func(string)) error {
	for _, addition := range h.Additions() {
		if err := t.add(ctx, addition, report); err != nil {
			return fmt.Errorf("installing %s: %w", addition.Name, err)
		}
	}
	return nil
}

func (t *Team) add(ctx context.Context, addition image.Addition, report func(string)) error {
	if has, err := t.has(ctx, addition.Dir); has || err != nil {
		return err
	}
	report("installing " + addition.Name)
	select {
	case t.installing <- struct{}{}:
		defer func() { <-t.installing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if has, err := t.has(ctx, addition.Dir); has || err != nil {
		return err
	}
	archive, err := t.service.Images.Archive(ctx, addition)
	if err != nil {
		return err
	}
	defer archive.Close()
	return t.unpack(ctx, archive, addition.Dir)
}

func (t *Team) has(ctx context.Context, dir string) (bool, error) {
	root, err := t.box.SameDisk(ctx)
	if err != nil {
		return false, err
	}
	place, err := livefile.Find(ctx, root, dir, true)
	return err == nil && place.Exists(), err
}

func (t *Team) unpack(ctx context.Context, archive io.Reader, dir string) error {
	const unpack, publish = `rm -rf "$dir.partial" && mkdir -p "$dir.partial" && tar -x -C "$dir.partial" -f - && cat >/dev/null`,
		`mv "$dir.partial$dir" "$dir" && rm -rf "$dir.partial"`
	// These are two jobs, as tar takes an archive that is cut between two files for whole.
	if err := t.runScript(ctx, unpack, dir, archive); err != nil {
		return err
	}
	return t.runScript(ctx, publish, dir, nil)
}

func (t *Team) runScript(ctx context.Context, script, dir string, input io.Reader) error {
	options := job.Options{Streamed: input != nil, User: "root", Env: []string{"dir=" + dir}, Timeout: defaultTimeout}
	j, err := t.box.Run(map[job.Input][]byte{job.Cmd: []byte(script), job.Dir: []byte("/")}, options, nil)
	if err != nil {
		return err
	}
	defer t.box.RemoveJob(j)
	var inputErr error
	if input != nil {
		_, inputErr = io.CopyBuffer(jobWriter{ctx, t, j}, struct{ io.Reader }{input}, make([]byte, 1<<20))
		inputErr = errors.Join(inputErr, j.CloseInput(ctx))
	}
	status, err := j.Wait(ctx)
	if err == nil && status.ExitCode() != 0 {
		return fs.Errorf(syscall.EIO, "unpacking it failed (%s)%s", status, lastWords(j))
	}
	return errors.Join(err, inputErr)
}

type jobWriter struct {
	ctx  context.Context
	team *Team
	job  *job.Job
}

func (w jobWriter) Write(p []byte) (int, error) { return len(p), w.team.box.WriteJob(w.ctx, w.job, p) }
