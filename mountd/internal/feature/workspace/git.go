package workspace

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/feature/workspace/repo"
)

func (v *Service) checkGit(git sandbox.Git, own []string) error {
	if git == (sandbox.Git{}) {
		return nil
	}
	remote, err := url.Parse(git.URL)
	switch {
	case err != nil || remote.Host == "" || !slices.Contains([]string{"https", "http", "git"}, remote.Scheme):
		return fs.Errorf(syscall.EINVAL, "git needs the URL of a repository, such as https://example.com/team/app.git")
	case remote.User != nil:
		return fs.Errorf(syscall.EINVAL, "the guest would see credentials in git's URL; keep the token in a secret, and name that")
	case git.Depth < 0 || strings.HasPrefix(git.Branch, "-") || strings.HasPrefix(git.Base, "-"):
		return fs.Errorf(syscall.EINVAL, "git's depth may not be negative, nor a branch begin with '-'")
	case git.Secret == "":
		return nil
	case remote.Scheme != "https":
		return fs.Errorf(syscall.EINVAL, "a secret is sent only over HTTPS; give git an https URL")
	case slices.Contains(own, git.Secret):
		return nil
	}
	return v.checkToken(git.Secret, remote)
}

// checkToken spares the user a bare "Authentication failed" from git.
func (v *Service) checkToken(name string, remote *url.URL) error {
	all := v.vault.Secrets(secret.All)
	at := slices.IndexFunc(all, func(s egress.Secret) bool { return s.Name == name })
	switch {
	case at < 0:
		return fs.Errorf(syscall.ENOENT, "no secret %.40q with hosts and a value is there for all sandboxes; set it first", name)
	case !all[at].GoesTo(remote):
		return fs.Errorf(syscall.EINVAL, "the secret %s is not sent to %.200s; add that to its hosts", name, remote.Host)
	}
	return nil
}

// ErrNoGit refuses what needs a clone.
func ErrNoGit(s *sandbox.Sandbox) error {
	return fs.Errorf(syscall.EINVAL, "sandbox %s has no repository; give git=URL when you create one", s.Name())
}

// withServer lets one command at a time work on a sandbox's clone.
func (v *Service) withServer(ctx context.Context, s *sandbox.Sandbox, work func(repo.Guest, repo.Remote) error) error {
	git := s.Info().Settings.Git
	if git.URL == "" {
		return ErrNoGit(s)
	}
	unlock, err := v.locks.Take(ctx, s.ID())
	if err != nil {
		return err
	}
	defer unlock()
	g, err := v.reach(ctx, s)
	if err != nil {
		return err
	}
	return work(online{g}, repo.Remote{URL: git.URL, Branch: git.Branch, Base: git.Base, Secret: git.Secret, Depth: git.Depth})
}

func (v *Service) clone(ctx context.Context, s *sandbox.Sandbox) error {
	return v.withServer(ctx, s, func(g repo.Guest, remote repo.Remote) error {
		notes, err := repo.Clone(ctx, g, remote)
		v.remember(s, Report{Sandbox: s.Name(), Notes: notes})
		return err
	})
}

// Push commits all that changed in the clone, and pushes it.
func (v *Service) Push(ctx context.Context, s *sandbox.Sandbox) error {
	return v.withServer(ctx, s, func(g repo.Guest, remote repo.Remote) error {
		return repo.Push(ctx, g, remote, s.Name(), s.Info().Settings.PushMessage)
	})
}

func (v *Service) pushIfOwed(ctx context.Context, s *sandbox.Sandbox) error {
	if !s.Info().Settings.Git.PushOnExit {
		return nil
	}
	err := s.Start(ctx)
	if err == nil {
		err = v.withServer(ctx, s, func(g repo.Guest, remote repo.Remote) error {
			return repo.PushAll(ctx, g, remote, s.Name(), s.Info().Settings.PushMessage)
		})
	}
	if err != nil {
		return fmt.Errorf("%w; %s is kept, so mend that, or set push off", err, s.Name())
	}
	return nil
}
