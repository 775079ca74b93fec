package hostgit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// A Repo is a user's repository, as it was when it was opened. Its paths are
// absolute and lead through no link. Its Git runs in Top.
type Repo struct {
	Git
	Top       string // the work tree
	GitDir    string
	CommonDir string // differs from GitDir in a linked worktree
	Format    string // of object IDs: sha1 or sha256
	Branch    string // without refs/heads/; "" if HEAD is detached
	Head      string // "" if the branch is unborn
}

// Open returns the repository whose work tree holds dir, or nil if there is
// none. It runs git once, or twice on an unborn branch, and not at all if no
// .git is in or above dir.
func Open(ctx context.Context, dir string) (*Repo, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	top, uid, err := findTop(dir)
	if top == "" {
		return nil, err
	}
	// Without the ceiling git would pass over a broken repository, and take one further up.
	r := &Repo{Git: forOwner(top, uid).Env("GIT_CEILING_DIRECTORIES=" + filepath.Dir(top)), Top: top}
	if err := r.read(ctx); err != nil {
		return nil, fmt.Errorf("the repository at %s cannot be read: %w", top, err)
	}
	return r, nil
}

// findTop looks for .git as git does: upwards, and within one filesystem.
func findTop(dir string) (top string, uid uint32, err error) {
	var start, st syscall.Stat_t
	if err := syscall.Stat(dir, &start); err != nil {
		return "", 0, &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	for {
		name := filepath.Join(dir, ".git")
		switch err := syscall.Lstat(name, &st); {
		case err == nil && !isEmptyFolder(name):
			return dir, st.Uid, nil
		case err != nil && !errors.Is(err, syscall.ENOENT):
			return "", 0, &os.PathError{Op: "stat", Path: name, Err: err}
		}
		parent := filepath.Dir(dir)
		if parent == dir || syscall.Stat(parent, &st) != nil || st.Dev != start.Dev {
			return "", 0, nil
		}
		dir = parent
	}
}

func isEmptyFolder(name string) bool {
	entries, err := os.ReadDir(name)
	return err == nil && len(entries) == 0
}

func (r *Repo) read(ctx context.Context) error {
	// The last two lines are missing if HEAD names no commit.
	out, err := r.Output(ctx, "rev-parse", "--show-object-format", "--show-toplevel", "--git-dir", "--git-common-dir",
		"--revs-only", "HEAD", "--symbolic-full-name", "HEAD")
	if err != nil {
		return err
	}
	format, rest, _ := strings.Cut(out, "\n")
	rest, ok := strings.CutPrefix(rest, r.Top+"\n")
	if !ok {
		return fs.Errorf(syscall.EINVAL, "its core.worktree names another folder")
	}
	lines := strings.Split(rest, "\n")
	if len(lines) < 2 || len(lines) > 4 {
		return fs.Errorf(syscall.EINVAL, "the path of its git folder holds a newline")
	}
	if r.GitDir, err = filepath.EvalSymlinks(within(r.Top, lines[0])); err != nil {
		return err
	}
	if r.CommonDir, err = filepath.EvalSymlinks(within(r.Top, lines[1])); err != nil {
		return err
	}
	lines = append(lines, "", "")
	head, ref := lines[2], lines[3]
	if ref == "" {
		if ref, err = r.Output(ctx, "symbolic-ref", "-q", "HEAD"); err != nil && (head == "" || ExitCode(err) != 1) {
			return err
		}
	}
	r.Format, r.Head = format, head
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		r.Branch = branch
	}
	return nil
}

func within(dir, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

// Tracked returns the index's paths, relative to Top and sorted bytewise. A
// submodule is one path, and so is a file in conflict.
func (r *Repo) Tracked(ctx context.Context) ([]string, error) {
	out, err := r.Output(ctx, "ls-files", "-z")
	if err != nil {
		return nil, err
	}
	return slices.Compact(Split(out, "\x00")), nil
}
