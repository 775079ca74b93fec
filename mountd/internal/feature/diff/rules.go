package diff

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/entry"
	"harness/mountd/internal/ignore"
	"harness/mountd/internal/patch"
)

// A Filter reports whether a path, relative to the workspace, is ignored.
type Filter = func(path string, isFolder bool) (bool, error)

// Rules return the filter for one disk's workspace. Release may be nil.
type Rules = func(ctx context.Context, workspace fs.Dir) (filter Filter, release func(), err error)

// maxIndexes bounds the git indexes of one workspace, and the paths in them.
const maxIndexes = 256 << 20

// OwnRules are those of a workspace's own rule files and repositories.
func OwnRules(ctx context.Context, workspace fs.Dir) (Filter, func(), error) {
	r := &repositories{workspace: workspace, read: ignore.TreeReader(ctx, workspace), left: maxIndexes}
	config := ignore.Config{Read: r.read, Repository: func(dir string) (*ignore.Repository, error) { return r.at(ctx, dir) }}
	return ignore.New(config).Excludes, nil, nil
}

// repositories reads the git folders in a workspace.
type repositories struct {
	workspace fs.Dir
	read      ignore.Reader
	left      int64 // of maxIndexes
}

func (r *repositories) at(ctx context.Context, dir string) (*ignore.Repository, error) {
	gitDir := path.Join(dir, ".git")
	pointer, err := r.read(gitDir)
	if err != nil {
		return nil, err
	}
	// A submodule or a linked worktree has a file that says where its git folder is.
	if target, ok := strings.CutPrefix(strings.TrimSpace(string(pointer)), "gitdir: "); ok {
		if !path.IsAbs(target) {
			target = path.Join(Workspace, dir, target)
		}
		if gitDir, ok = strings.CutPrefix(path.Clean(target), Workspace+"/"); !ok {
			return nil, nil
		}
	}
	folder, err := entry.Find(ctx, r.workspace, gitDir)
	if err != nil || !folder.IsFolder() {
		return nil, err
	}
	excludes, err := r.read(gitDir + "/info/exclude")
	return &ignore.Repository{Excludes: excludes, Tracked: sync.OnceValues(func() ([]string, error) {
		tracked, err := r.tracked(ctx, folder)
		if err != nil {
			err = fmt.Errorf("cannot tell which files %s tracks: %w", patch.Quote(path.Join(Workspace, gitDir)), err)
		}
		return tracked, err
	})}, err
}

// tracked returns the sorted paths of a git folder's index, which may be split.
func (r *repositories) tracked(ctx context.Context, gitDir entry.Entry) (tracked []string, err error) {
	names, err := gitDir.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if name.Name != "index" && !strings.HasPrefix(name.Name, "sharedindex.") {
			continue
		}
		file, err := gitDir.Below(ctx, name.Name)
		if err == nil {
			err = r.spend(file.Size)
		}
		if err != nil {
			return nil, err
		}
		index, err := file.Content(ctx)
		if err != nil {
			return nil, err
		}
		paths, err := indexPaths(index, r.spend)
		if err != nil {
			return nil, err
		}
		tracked = append(tracked, paths...)
	}
	slices.Sort(tracked)
	return tracked, nil
}

func (r *repositories) spend(size int64) error {
	if size > r.left {
		return fs.Errorf(syscall.EFBIG, "a workspace's git indexes may take at most %d MiB", maxIndexes>>20)
	}
	r.left -= size
	return nil
}
