package repo

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"harness/mountd/internal/hostgit"
)

// A Project is a host's folder that a sandbox has as /workspace.
type Project struct {
	Sandbox string
	Folder  string
	Scratch string // a folder of the daemon's, for temporary folders
	// Nested has the folders below Folder that hold a .git and are not ignored.
	// Submodules need not be among them.
	Nested []string
	// Omitted has the tracked paths that the guest was not given. A folder
	// stands for all that is in it.
	Omitted []string
}

// A pair is a repository of the host's, and the place of its counterpart in
// the guest. The host alone says which there are.
type pair struct {
	*hostgit.Repo
	dir string // relative to the project's folder, which is "."
	// prefix leads from Top to the project's folder, if that is a subfolder. It ends with a slash.
	prefix string
}

// pairs returns the project's repositories, each before those inside it.
func (p Project) pairs(ctx context.Context) ([]pair, error) {
	folder, err := filepath.EvalSymlinks(p.Folder)
	if err != nil {
		return nil, err
	}
	var pairs []pair
	omitted, seen := newPathSet(p.Omitted), map[string]bool{}
	for queue := append([]string{"."}, p.Nested...); len(queue) > 0; queue = queue[1:] {
		dir := path.Clean(queue[0])
		if seen[dir] || omitted.covers(dir) || !filepath.IsLocal(dir) {
			continue
		}
		seen[dir] = true
		found, err := openPair(ctx, folder, dir)
		if err != nil {
			return nil, err
		}
		if found.Repo == nil {
			continue
		}
		submodules, err := found.submodules(ctx)
		if err != nil {
			return nil, err
		}
		pairs, queue = append(pairs, found), append(queue, submodules...)
	}
	slices.SortFunc(pairs, func(a, b pair) int { return strings.Compare(a.Top, b.Top) })
	return pairs, nil
}

// openPair returns a pair without a Repo if dir has none.
func openPair(ctx context.Context, folder, dir string) (pair, error) {
	place := filepath.Join(folder, dir)
	if dir != "." && !isWorking(place) {
		return pair{}, nil
	}
	r, err := hostgit.Open(ctx, place)
	switch {
	case r == nil:
		return pair{}, err
	case r.Top == place:
		return pair{Repo: r, dir: dir}, nil
	case dir != ".":
		// A link, which a guest may have made, must not lead to another repository.
		return pair{}, nil
	}
	below, err := filepath.Rel(r.Top, place)
	if err != nil {
		return pair{}, err
	}
	// A repository that tracks nothing here, such as one of dotfiles in the home, is not the project's.
	tracked, err := r.Output(ctx, "--literal-pathspecs", "ls-files", "--", below+"/")
	if tracked == "" {
		return pair{}, err
	}
	return pair{r, dir, below + "/"}, err
}

// isWorking passes over a .git that leads nowhere, as one in a test's fixtures
// or in a copy of a submodule.
func isWorking(dir string) bool {
	gitDir := filepath.Join(dir, ".git")
	if info, err := os.Stat(gitDir); err == nil && info.Mode().IsRegular() {
		link, _ := os.ReadFile(gitDir)
		gitDir = gitFileTarget(dir, string(link))
	}
	_, err := os.Lstat(gitDir + "/HEAD")
	return !isMissing(err)
}

// gitFileTarget returns where the .git file in dir leads.
func gitFileTarget(dir, content string) string {
	target := strings.TrimRight(strings.TrimPrefix(content, "gitdir: "), "\r\n")
	if path.IsAbs(target) {
		return target
	}
	return dir + "/" + target
}

func (r pair) submodules(ctx context.Context) ([]string, error) {
	if _, err := os.Lstat(filepath.Join(r.Top, ".gitmodules")); err != nil {
		return nil, nil
	}
	index, err := r.index(ctx)
	var dirs []string
	for _, e := range index {
		if e.mode == gitlinkMode {
			dirs = append(dirs, path.Join(r.dir, e.path))
		}
	}
	return dirs, err
}

// guestDir is relative to the guest's root.
func (r pair) guestDir() string { return path.Join(workspaceDir, r.dir) }

// A ref's target is "" unless it is symbolic.
type ref struct{ name, id, target string }

func (r pair) refs(ctx context.Context, patterns ...string) ([]ref, error) {
	out, err := r.Output(ctx, append([]string{"for-each-ref", "--format=%(refname) %(objectname) %(symref)"}, patterns...)...)
	var refs []ref
	for _, line := range hostgit.Split(out, "\n") {
		name, rest, _ := strings.Cut(line, " ")
		id, target, _ := strings.Cut(rest, " ")
		refs = append(refs, ref{name, id, target})
	}
	return refs, err
}

// shallow returns the commits at which a shallow clone's history ends.
func (r pair) shallow(ctx context.Context) ([]byte, error) {
	return r.ReadFile(ctx, filepath.Join(r.CommonDir, "shallow"))
}

// isPartial reports whether a clone leaves objects on a server.
func (r pair) isPartial() bool {
	packs, _ := os.ReadDir(filepath.Join(r.CommonDir, "objects/pack"))
	return slices.ContainsFunc(packs, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".promisor") })
}

// A pathSet holds files, and folders with all that is in them.
type pathSet map[string]bool

func newPathSet(paths []string) pathSet {
	set := pathSet{}
	for _, name := range paths {
		set[path.Clean(name)] = true
	}
	return set
}

func (s pathSet) covers(name string) bool {
	for ; len(s) > 0 && name != "." && name != "/"; name = path.Dir(name) {
		if s[name] {
			return true
		}
	}
	return false
}
