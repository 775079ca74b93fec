package workspace

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace/mirror"
	"harness/mountd/internal/feature/workspace/repo"
)

// Close keeps what the sandbox is to persist, and ends the rest. If that cannot
// be kept, the sandbox stays. With force only a conflict stands in the way.
// The report and the removal are zero unless closing syncs and removes it.
func (v *Service) Close(ctx context.Context, s *sandbox.Sandbox, force bool) (r Report, removal sandbox.Removal, err error) {
	if err := v.pushIfOwed(ctx, s); err != nil {
		return r, removal, err
	}
	if !s.Info().Settings.Disposable {
		return r, removal, s.Stop(ctx)
	}
	if err := s.Start(ctx); err != nil {
		return r, removal, err
	}
	err = v.inSession(ctx, s, func(c *session) error {
		if r, err = c.syncAll(ctx, force); err != nil {
			return fmt.Errorf("%s is not closed: %w", s.Name(), err)
		}
		removal, err = s.RemoveWith(ctx, sandbox.RemoveOptions{})
		return err
	})
	return r, removal, err
}

// syncAll looks first, so that a refusal leaves the host's files as they were.
func (c *session) syncAll(ctx context.Context, force bool) (Report, error) {
	look, err := c.ledgers.Sync(ctx, &c.pair, mirror.Options{DryRun: true, Force: force})
	if err := cmp.Or(err, look.Refusal, checkWhole(look, force)); err != nil {
		return Report{}, err
	}
	var fetched []repo.Moved
	if !look.Layout.NoGit {
		fetched, err = repo.Fetch(ctx, c.guest, c.project(look.Layout))
	}
	if err == nil && !force {
		err = c.checkNothingStranded(ctx, look.Layout)
	}
	if err != nil && !force {
		return Report{}, fmt.Errorf("%w; close -f gives that up", err)
	}
	r := Report{Sandbox: c.pair.Name, Folder: c.pair.Folder, Fetched: fetched}
	if err != nil {
		r.Notes = []string{err.Error()}
	}
	// What the guest's programs wrote after the last look would be lost.
	if err := c.guest.s.Pause(ctx); err != nil {
		return Report{}, err
	}
	c.guest.generation = c.guest.s.Info().Generation // a container's pause ends its processes
	c.pair.Guest, c.unfetched = c.guest, true
	if c.pair.Rewound, err = lastRewound(c.guest.s); err != nil {
		return Report{}, err
	}
	r.Result, err = c.ledgers.Sync(ctx, &c.pair, mirror.Options{Force: force, OutOnly: true})
	return r, cmp.Or(err, c.save(), checkWhole(r.Result, force))
}

func checkWhole(r mirror.Result, force bool) error {
	if len(r.Held) == 0 || force || len(r.Conflicts) > 0 {
		return Report{Result: r}.ConflictError()
	}
	var paths []string
	for _, held := range r.Held {
		paths = append(paths, held.Path)
	}
	return fs.Errorf(syscall.EBUSY, "a sync does not bring back the guest's changes to %s, and sync -n says why; copy them out with harness cp, or give them up with close -f",
		mirror.List(paths))
}

func (c *session) checkNothingStranded(ctx context.Context, layout mirror.Layout) error {
	stranded, err := repo.Stranded(ctx, c.guest, c.project(layout))
	if err != nil || len(stranded) == 0 {
		return err
	}
	return fs.Errorf(syscall.EBUSY, "only the guest has %s", strings.Join(stranded, ", and "))
}

// Remove removes a sandbox, after the push that it owes.
func (v *Service) Remove(ctx context.Context, s *sandbox.Sandbox, options sandbox.RemoveOptions) (sandbox.Removal, error) {
	if err := v.pushIfOwed(ctx, s); err != nil {
		return sandbox.Removal{}, err
	}
	return s.RemoveWith(ctx, options)
}

// CheckNothingOwed refuses a removal that cannot wait, as rmdir's cannot, if there is work to do first.
func (*Service) CheckNothingOwed(s *sandbox.Sandbox) error {
	if s.Info().Settings.Git.PushOnExit {
		return fs.Errorf(syscall.EBUSY, "%s has to push first, and rmdir cannot wait; write rm %[1]s to ctl", s.Name())
	}
	return nil
}
