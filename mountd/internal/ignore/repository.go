package ignore

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// A Repository is what git knows of a work tree besides its .gitignore files.
// The rules of the folders around it do not reach into it.
type Repository struct {
	// Prefix leads from its top to the project's folder, if that lies deeper.
	// Above then holds the .gitignore files on the way, by their folder.
	Prefix string
	Above  map[string][]byte

	Excludes   []byte // core.excludesFile, then info/exclude
	IgnoreCase bool
	// Tracked returns the sorted paths of the index, relative to the top. It is
	// called for every ignored path, and should remember its answer.
	Tracked func() ([]string, error)
}

// A scope holds the patterns of one repository.
type scope struct {
	dir     string // where it begins in the project
	repo    *Repository
	matcher gitignore.Matcher
}

func newScope(dir string, repo *Repository) *scope {
	s := &scope{dir: dir, repo: repo}
	s.addAt(".", repo.Excludes)
	byDepth := func(a, b string) int { return len(orEmpty(a)) - len(orEmpty(b)) }
	for _, above := range slices.SortedFunc(maps.Keys(repo.Above), byDepth) {
		s.addAt(above, repo.Above[above])
	}
	// A repository of dotfiles may ignore all the projects in a home folder.
	if repo.Prefix != "" && s.ignores(dir, true) {
		if tracked, err := s.tracks(dir); err == nil && !tracked {
			return newScope(dir, &Repository{Excludes: repo.Excludes, IgnoreCase: repo.IgnoreCase})
		}
	}
	return s
}

// fromTop turns a path of the project into one of the repository.
func (s *scope) fromTop(name string) string {
	if s.dir == "." {
		return path.Join(s.repo.Prefix, name)
	}
	return path.Join(".", name[len(s.dir):])
}

func (s *scope) fold(text string) string {
	if s.repo.IgnoreCase {
		return strings.ToLower(text)
	}
	return text
}

func (s *scope) add(dir string, text []byte) { s.addAt(s.fromTop(dir), text) }

func (s *scope) addAt(dir string, text []byte) {
	s.matcher.AddPatterns([]byte(s.fold(string(text))), s.fold(orEmpty(dir)))
}

func (s *scope) ignores(name string, isFolder bool) bool {
	return s.matcher.MatchPath(s.fold(s.fromTop(name)), isFolder)
}

// tracks reports whether the index has the path, or any below it.
func (s *scope) tracks(name string) (bool, error) {
	if s.repo.Tracked == nil {
		return false, nil
	}
	tracked, err := s.repo.Tracked()
	name = s.fromTop(name)
	_, itself := slices.BinarySearch(tracked, name)
	next, _ := slices.BinarySearch(tracked, name+"/")
	return itself || next < len(tracked) && Within(tracked[next], name), err
}
