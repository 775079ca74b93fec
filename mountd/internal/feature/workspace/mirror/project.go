package mirror

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"harness/mountd/internal/hostgit"
	"harness/mountd/internal/ignore"
)

// A project asks the host's git about a folder, once for each repository in it.
type project struct {
	ctx  context.Context
	host *hostFolder
	top  *hostgit.Repo // that holds the folder, or nil

	mu      sync.Mutex
	repos   map[string]*ignore.Repository // by folder; nil where there is none
	trusted []string                      // the paths that git reads settings or runs hooks from
}

func openProject(ctx context.Context, host *hostFolder) (*project, error) {
	top, err := hostgit.Open(ctx, host.path)
	return &project{ctx: ctx, host: host, top: top, repos: map[string]*ignore.Repository{}}, err
}

// branch names what the host has checked out, and is "" without a repository.
func (p *project) branch() string {
	switch {
	case p.top == nil:
		return ""
	case p.top.Branch == "":
		return "the detached commit " + p.top.Head[:min(12, len(p.top.Head))]
	}
	return "the branch " + p.top.Branch
}

// repository serves ignore.Config.
func (p *project) repository(dir string) (*ignore.Repository, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, ok := p.repos[dir]
	if ok {
		return known, nil
	}
	repo := p.top
	if dir != "." {
		// git too takes a folder whose .git is broken for a plain one.
		whole := filepath.Join(p.host.path, dir)
		if repo = nil; p.host.has(dir + "/.git") {
			repo, _ = hostgit.Open(p.ctx, whole)
		}
		if repo == nil || repo.Top != whole {
			p.repos[dir] = nil
			return nil, p.ctx.Err()
		}
	}
	known, err := p.describe(repo, dir)
	if err == nil {
		p.repos[dir] = known
	}
	return known, err
}

func (p *project) describe(repo *hostgit.Repo, dir string) (*ignore.Repository, error) {
	read := hostgit.GlobalSettings
	if repo != nil {
		read = repo.Settings
	}
	settings, err := read(p.ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range settings.Trusted {
		if inside, ok := strings.CutPrefix(name, p.host.path+"/"); ok {
			p.trusted = append(p.trusted, inside)
		}
	}
	described := &ignore.Repository{Excludes: settings.Excludes, IgnoreCase: settings.IgnoreCase}
	if repo == nil {
		return described, nil
	}
	described.Tracked = sync.OnceValues(func() ([]string, error) { return repo.Tracked(p.ctx) })
	if dir != "." || repo.Top == p.host.path {
		return described, nil
	}
	described.Prefix, described.Above = strings.TrimPrefix(p.host.path[len(repo.Top):], "/"), map[string][]byte{}
	for above := described.Prefix; above != "." && err == nil; {
		above = path.Dir(above)
		described.Above[above], err = repo.ReadFile(p.ctx, filepath.Join(repo.Top, above, ignore.GitFile))
	}
	return described, err
}

// nested returns the folders below the top that were found to be repositories.
func (p *project) nested() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.repos)), func(dir string) bool { return dir == "." || p.repos[dir] == nil })
}
