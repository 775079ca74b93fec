package diff

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/entry"
	"harness/mountd/internal/ignore"
	"harness/mountd/internal/patch"
)

// Workspace is the project's folder in a guest.
const Workspace = "/workspace"

const maxPaths = 1000

// A Selection is the files that a user asks for.
type Selection struct {
	// Paths are files or folders as they were typed, or as a list has quoted them.
	Paths []string
	// Dir is where a relative path starts if there is no workspace. It is /root if empty.
	Dir string
	// Rules are the project's. If nil, each disk's own rule files count.
	Rules Rules
	// Also is more disks on which a path may be found.
	Also []fs.Dir
}

// A Scope is a Selection on two disks.
type Scope struct {
	// Paths are clean and absolute. None means everything.
	Paths []string
	// Start is where a relative path starts.
	Start string

	rules   Rules
	sides   [2]side
	folders map[string]bool // whether each one that has been asked about is ignored
}

// A side is one disk's workspace.
type side struct {
	workspace entry.Entry
	filter    Filter // made at its first use
	release   func()
}

// NewScope refuses a path that no disk has, since a slip would look like no change.
func NewScope(ctx context.Context, before, after fs.Dir, selection Selection) (*Scope, error) {
	if len(selection.Paths) > maxPaths {
		return nil, fs.Errorf(syscall.E2BIG, "at most %d paths can be named; name their folders", maxPaths)
	}
	s := &Scope{rules: selection.Rules, folders: map[string]bool{}}
	if s.rules == nil {
		s.rules = OwnRules
	}
	disks := []fs.Dir{before, after}
	for i, disk := range disks {
		var err error
		if s.sides[i].workspace, err = entry.Find(ctx, disk, Workspace); err != nil {
			return nil, err
		}
	}
	s.Start = path.Join("/", cmp.Or(selection.Dir, "/root"))
	if s.HasWorkspace() {
		s.Start = Workspace
	}
	for _, typed := range selection.Paths {
		name, err := resolve(ctx, slices.Concat(disks, selection.Also), s.Start, patch.Unquote(typed))
		if err != nil {
			return nil, err
		}
		s.Paths = append(s.Paths, name)
	}
	return s, nil
}

func resolve(ctx context.Context, disks []fs.Dir, dir, name string) (string, error) {
	if name == "" || len(name) >= syscall.PathMax || strings.Contains(name, "\x00") {
		return "", fs.Errorf(syscall.EINVAL, "%.80q cannot be a path", name)
	}
	if path.IsAbs(name) {
		dir = "/"
	}
	name = path.Join("/", dir, name)
	for _, disk := range disks {
		if found, err := entry.Find(ctx, disk, name); err != nil || found.Exists() {
			return name, err
		}
	}
	return "", fs.Errorf(syscall.ENOENT, "neither side has %s; a path names a file or a folder, with no pattern in it and no link on the way", patch.Quote(name))
}

// Close lets go of the rules.
func (s *Scope) Close() {
	for _, side := range s.sides {
		if side.release != nil {
			side.release()
		}
	}
}

// HasWorkspace reports whether either disk has that folder.
func (s *Scope) HasWorkspace() bool {
	return s.sides[0].workspace.IsFolder() || s.sides[1].workspace.IsFolder()
}

// Has reports whether a path is at or below one of the scope's.
func (s *Scope) Has(name string) bool {
	return len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, func(top string) bool { return Within(name, top) })
}

// RefuseGitFolders fails if a path of the scope is in one.
func (s *Scope) RefuseGitFolders() error {
	if at := slices.IndexFunc(s.Paths, ignore.InGitFolder); at >= 0 {
		return fs.Errorf(syscall.EINVAL, "%s is git's own, and is always left out; use git for it", patch.Quote(s.Paths[at]))
	}
	return nil
}

// LeftOut returns the git folder that a path is in, or else the topmost ignored
// path that leads to it, or "". The rules do not hold at or below an ignored path
// that the user has named.
func (s *Scope) LeftOut(ctx context.Context, name string) (string, error) {
	top, err := s.topIgnored(ctx, name)
	if err != nil {
		return "", err
	}
	if top != "" && !slices.ContainsFunc(s.Paths, func(named string) bool { return Within(name, named) && Within(named, top) }) {
		return top, nil
	}
	for step := range Steps(name) {
		if ignore.IsGitName(path.Base(step)) {
			return step, nil
		}
	}
	return "", nil
}

func (s *Scope) topIgnored(ctx context.Context, name string) (string, error) {
	for step := range Steps(name) {
		if !strings.HasPrefix(step, Workspace+"/") {
			continue
		}
		ignored, known := s.folders[step]
		if !known {
			var err error
			if ignored, err = s.ignores(ctx, step[len(Workspace)+1:]); err != nil {
				return "", err
			}
		}
		if step != name {
			s.folders[step] = ignored
		}
		if ignored {
			return step, nil
		}
	}
	return "", nil
}

// ignores reports whether every disk that has the path ignores it. So a new rule
// hides new files, but no change to a file that counted before.
func (s *Scope) ignores(ctx context.Context, name string) (ignored bool, err error) {
	for i := range s.sides {
		side := &s.sides[i]
		found, err := side.workspace.Below(ctx, name)
		if err != nil {
			return false, err
		}
		if !found.Exists() {
			continue
		}
		if side.filter == nil {
			if side.filter, side.release, err = s.rules(ctx, side.workspace.Node.(fs.Dir)); err != nil {
				return false, err
			}
		}
		if ignored, err = side.filter(name, found.IsFolder()); err != nil || !ignored {
			return false, err
		}
	}
	return ignored, nil
}

// Within reports whether a clean, absolute path is top or lies below it.
func Within(name, top string) bool { return top == "/" || ignore.Within(name, top) }

// Steps yields the paths that lead to an absolute path: for /a/b, /a and /a/b.
func Steps(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 2; end <= len(name); end++ {
			if (end == len(name) || name[end] == '/') && !yield(name[:end]) {
				return
			}
		}
	}
}
