package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace/mirror"
	"harness/mountd/internal/feature/workspace/repo"
	"harness/mountd/internal/ignore"
)

// A Report says what a copy, a sync or an undo did, or would do.
type Report struct {
	Sandbox, Folder string
	DryRun          bool
	mirror.Result
	Fetched []repo.Moved
	Notes   []string // sentences for the user
}

// ConflictError names the conflicts, or is nil if there were none.
func (r Report) ConflictError() error {
	if len(r.Conflicts) == 0 {
		return nil
	}
	return fs.Errorf(syscall.EBUSY, "changed both on the host and in the guest, and left alone: %s; sync --ours keeps the host's, and sync --theirs the guest's",
		mirror.List(r.Conflicts))
}

// LastReport returns that of the sandbox's last sync since the daemon started, or else of its copy.
func (v *Service) LastReport(s *sandbox.Sandbox) Report {
	found, _ := v.reports.Load(s.ID())
	r, _ := found.(Report)
	return r
}

func (v *Service) remember(s *sandbox.Sandbox, r Report) {
	r.Moved, r.Layout = nil, mirror.Layout{} // these can be large
	v.reports.Store(s.ID(), r)
}

// A session is a running sandbox and its folder, for one command.
type session struct {
	*Service
	guest guest
	pair  mirror.Pair
	kept  state // as it is stored

	unfetched, unseeded bool
}

func errNoWorkspace(s *sandbox.Sandbox) error {
	return fs.Errorf(syscall.EINVAL, "sandbox %s has no workspace; give workspace=DIR when you create one", s.Name())
}

func (v *Service) inSession(ctx context.Context, s *sandbox.Sandbox, work func(*session) error) error {
	settings := s.Info().Settings
	if settings.Workspace == "" {
		return errNoWorkspace(s)
	}
	unlock, err := v.locks.Take(ctx, s.ID())
	if err != nil {
		return err
	}
	defer unlock()
	c := &session{Service: v}
	if c.guest, err = v.reach(ctx, s); err != nil {
		return err
	}
	if c.kept, err = load(s); err != nil {
		return err
	}
	c.unfetched, c.unseeded = c.kept.Unfetched, c.kept.Unseeded
	c.pair = mirror.Pair{Folder: settings.Workspace, ID: s.ID(), Name: s.Name(), Include: settings.Include, Guest: c.guest, State: c.kept.State}
	if c.pair.Rewound, err = lastRewound(s); err != nil {
		return err
	}
	if c.pair.Baseline, err = readOwn(s, baselineFile); err != nil {
		return err
	}
	return work(c)
}

func (c *session) save() error {
	next := state{stateFormat, c.pair.State, c.unfetched, c.unseeded}
	if next.Family == "" || reflect.DeepEqual(next, c.kept) {
		return nil
	}
	if err := next.save(c.guest.s); err != nil {
		return err
	}
	c.kept = next
	if err := os.Remove(filepath.Join(c.guest.s.Dir(), baselineFile)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (c *session) project(layout mirror.Layout) repo.Project {
	return repo.Project{Sandbox: c.pair.Name, Folder: c.pair.Folder, Scratch: c.host.ScratchDir(), Nested: layout.Nested, Omitted: layout.LeftOut}
}

// Sync gives the host and the guest each other's changes to the files, and
// fetches the guest's commits. Conflicts are left alone, and are no error.
func (v *Service) Sync(ctx context.Context, s *sandbox.Sandbox, options mirror.Options) (r Report, err error) {
	err = v.inSession(ctx, s, func(c *session) error {
		r, err = c.sync(ctx, options)
		return err
	})
	return r, err
}

func (c *session) sync(ctx context.Context, options mirror.Options) (r Report, err error) {
	r = Report{Sandbox: c.pair.Name, Folder: c.pair.Folder, DryRun: options.DryRun}
	hadGit := c.pair.State.Branch != ""
	busyErr := whileBusy(c.guest.s, options, func() { r.Result, err = c.ledgers.Sync(ctx, &c.pair, options) })
	c.unfetched = c.unfetched || r.MovedAll || slices.ContainsFunc(r.Moved, repo.MovesRefs)
	// The user has made a repository since, or the first release made the sandbox.
	c.unseeded = c.unseeded || !hadGit && c.pair.State.Branch != ""
	if err = errors.Join(err, busyErr, c.save()); err != nil {
		return r, err
	}
	if r.Committed {
		r.Notes = append(r.Notes, "the sandbox was committed first, so HEAD has the files that the guest has lost")
	}
	if len(r.Host)+len(r.Guest) > 0 {
		r.Notes = append(r.Notes, describeGuarded(r.Layout)...)
	}
	err = c.syncCommits(ctx, options, &r)
	c.remember(c.guest.s, r)
	if err != nil && !options.DryRun {
		err = fmt.Errorf("the files are synced, but %w", err)
	}
	return r, err
}

func (c *session) syncCommits(ctx context.Context, options mirror.Options, r *Report) (err error) {
	if r.Layout.NoGit {
		return nil
	}
	project := c.project(r.Layout)
	if c.unseeded && !options.DryRun {
		notes, err := repo.Seed(ctx, c.guest, project)
		if err != nil {
			return err
		}
		r.Notes, c.unseeded = append(r.Notes, notes...), false
	}
	switch {
	case !c.unfetched || options.InOnly:
	case options.DryRun:
		r.Fetched, err = repo.DryFetch(ctx, c.guest, project)
	default:
		r.Fetched, err = repo.Fetch(ctx, c.guest, project)
		c.unfetched = err != nil
	}
	return errors.Join(err, c.save())
}

func describeGuarded(layout mirror.Layout) []string {
	if len(layout.Guarded) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("still left out, though no longer ignored, as a guest has edited the rules here: %s; git add or include what should go in",
		mirror.List(layout.Guarded))}
}

// CheckPlace refuses a sandbox that was not named, if the user stands in the folder of another.
func (v *Service) CheckPlace(s *sandbox.Sandbox, dir string) error {
	own := s.Info().Settings.Workspace
	nearest, others := "", []string(nil)
	for _, other := range v.host.List() {
		switch folder := other.Info().Settings.Workspace; {
		case folder == "" || !ignore.Within(dir, folder) || len(folder) < len(nearest):
		case folder == nearest:
			others = append(others, other.Name())
		default:
			nearest, others = folder, []string{other.Name()}
		}
	}
	if own == "" || nearest == "" || nearest == own {
		return nil
	}
	return fs.Errorf(syscall.EINVAL, "the current sandbox is %s, which syncs with %q, but you are in the workspace of %s; name the one that you mean with -s",
		s.Name(), own, strings.Join(others[:min(len(others), 5)], ", "))
}

// Filter returns the rules by which a sync judges the paths of a guest's workspace.
func (v *Service) Filter(ctx context.Context, s *sandbox.Sandbox, workspace fs.Dir) (excludes func(name string, isFolder bool) (bool, error), release func(), err error) {
	settings := s.Info().Settings
	if settings.Workspace == "" {
		return nil, nil, errNoWorkspace(s)
	}
	return v.ledgers.Filter(ctx, settings.Workspace, settings.Include, workspace)
}
