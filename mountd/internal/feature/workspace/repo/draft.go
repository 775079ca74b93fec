package repo

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"harness/mountd/internal/hostgit"
)

// A draft is a git folder of the daemon's own.
type draft struct {
	hostgit.Git
	path string
}

// newDraft makes an empty one, for object IDs of the given format.
func newDraft(scratch, format string) (draft, error) {
	dir, err := os.MkdirTemp(scratch, "git-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return draft{}, err
	}
	d := draft{hostgit.Scratch(dir), dir}
	config := "[core]\n\trepositoryformatversion = 0\n"
	if format != "sha1" {
		config = fmt.Sprintf("[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = %s\n", format)
	}
	err = d.write(map[string]string{"HEAD": "ref: refs/heads/main\n", "config": config})
	for _, folder := range []string{"objects/pack", "refs/heads", "refs/tags"} {
		if err == nil {
			err = os.MkdirAll(filepath.Join(dir, folder), 0o755)
		}
	}
	if err != nil {
		d.remove()
	}
	return d, err
}

func (d draft) remove() { os.RemoveAll(d.path) }

// write makes or replaces files, and leaves out the empty ones.
func (d draft) write(files map[string]string) error {
	for name, content := range files {
		if content == "" {
			continue
		}
		name = filepath.Join(d.path, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// quote writes a value as git reads it in a configuration or a list of alternates.
func quote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value) + `"`
}

// A stage is one git in a pipe.
type stage struct {
	git  hostgit.Git
	args []string
}

// pipe gives each stage's output to the next. A nil output discards that of the last.
func pipe(ctx context.Context, input io.Reader, output io.Writer, stages ...stage) error {
	first := stages[0].git.Stdin(input)
	if len(stages) == 1 {
		return first.Run(ctx, output, stages[0].args...)
	}
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		written <- first.Run(ctx, w, stages[0].args...)
		w.Close()
	}()
	err := pipe(ctx, r, output, stages[1:]...)
	r.Close()
	// If the reader fails first, the writer has no status: it dies of the broken pipe.
	if failure := <-written; err == nil || hostgit.ExitCode(failure) > 0 {
		return failure
	}
	return err
}
