// Package ignore says which paths of a project stay on their own side: git's
// folders, what git ignores, and what a .harnessignore names.
//
// Paths are relative to the project's folder, with slashes. Rule files are read
// when a path below them is first asked about, so the cost follows the folders
// that the caller visits.
package ignore

import (
	"bytes"
	"path"
	"strings"
	"sync"

	"github.com/git-pkgs/gitignore"
)

// The names of the rule files, which count in any folder.
const (
	GitFile     = ".gitignore"
	HarnessFile = ".harnessignore"
)

// Config says where rules come from. Only Read is needed.
type Config struct {
	Read Reader
	// Repository returns the repository whose top is dir, or nil. For ".", it is
	// the one that holds the project, whose top may lie further up.
	Repository func(dir string) (*Repository, error)
	// Also reports whether a path counts as if git ignored it.
	Also func(name string, isFolder bool) bool
	// Include takes paths in, whatever else is said of them.
	Include Patterns
}

// Rules answer for one set of rule files, and are safe for concurrent use.
type Rules struct {
	config Config

	mu      sync.Mutex
	harness gitignore.Matcher
	folders map[string]*folder
}

// A folder is one whose rule files have been read.
type folder struct {
	scope    *scope // that judges its entries
	ignored  bool   // by git, though it may hold tracked files
	excluded bool
}

// New returns the rules of a project.
func New(config Config) *Rules {
	return &Rules{config: config, folders: map[string]*folder{}}
}

// Excludes reports whether a path stays out. Git ignores no file that it tracks,
// but a .harnessignore may name one.
func (r *Rules) Excludes(name string, isFolder bool) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	judge := r.judge
	if isFolder {
		judge = r.enter
	}
	f, err := judge(name, isFolder)
	return err != nil || f.excluded, err
}

// judge applies the rules of the folders above a path.
func (r *Rules) judge(name string, isFolder bool) (*folder, error) {
	parent, err := r.enter(path.Dir(name), true)
	if err != nil || parent.excluded {
		return parent, err
	}
	f := &folder{scope: parent.scope}
	f.ignored = parent.ignored || f.scope.ignores(name, isFolder) || r.config.Also != nil && r.config.Also(name, isFolder)
	f.excluded, err = r.excludes(f, name, isFolder)
	return f, err
}

func (r *Rules) excludes(f *folder, name string, isFolder bool) (bool, error) {
	switch {
	case IsGitName(path.Base(name)):
		return true, nil
	case r.config.Include.takes(name, isFolder):
		return false, nil
	case r.harness.MatchPath(name, isFolder):
		return true, nil
	case !f.ignored:
		return false, nil
	}
	tracked, err := f.scope.tracks(name)
	return !tracked, err
}

// enter judges a folder, and reads its own rules.
func (r *Rules) enter(dir string, _ bool) (f *folder, err error) {
	if f = r.folders[dir]; f != nil {
		return f, nil
	}
	if dir == "." {
		f = &folder{scope: newScope(dir, &Repository{})}
	} else if f, err = r.judge(dir, true); err != nil {
		return nil, err
	}
	if !f.excluded {
		if err := r.load(f, dir); err != nil {
			return nil, err
		}
	}
	r.folders[dir] = f
	return f, nil
}

func (r *Rules) load(f *folder, dir string) error {
	if r.config.Repository != nil {
		repo, err := r.config.Repository(dir)
		if err != nil {
			return err
		}
		if repo != nil {
			f.scope, f.ignored = newScope(dir, repo), false
		}
	}
	own, err := r.config.Read(path.Join(dir, HarnessFile))
	if err != nil {
		return err
	}
	r.harness.AddPatterns(own, orEmpty(dir))
	text, err := r.config.Read(path.Join(dir, GitFile))
	if err != nil {
		return err
	}
	f.scope.add(dir, text)
	if dir != "." && ignoresAll(text) {
		// Tools hide their caches so. The folder would otherwise travel, empty.
		f.ignored = true
		f.excluded, err = r.excludes(f, dir, true)
	}
	return err
}

func ignoresAll(text []byte) (all bool) {
	for line := range bytes.Lines(text) {
		if line[0] == '!' {
			return false
		}
		all = all || string(bytes.TrimRight(line, " \r\n")) == "*"
	}
	return all
}

// Names reports whether a .harnessignore names a path, which may be a git folder.
func (r *Rules) Names(name string, isFolder bool) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.enter(path.Dir(name), true)
	return r.harness.MatchPath(name, isFolder), err
}

// orEmpty spells the top folder as the matcher does.
func orEmpty(dir string) string {
	if dir == "." {
		return ""
	}
	return dir
}

// Within reports whether name is dir or lies below it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return dir == "." || ok && (rest == "" || rest[0] == '/')
}
