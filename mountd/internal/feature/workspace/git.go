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
	all := v.Vault.Secrets(secret.All)
	at := slices.IndexFunc(all, func(s egress.Secret) bool { return s.Name == name })
	switch {
	case at < 0:
		return fs.Errorf(syscall.ENOENT, "no secret %.40q with hosts and a value is there for all sandboxes; set it first", name)
	case !all[at].GoesTo(remote):
		return fs.Errorf(syscall.EINVAL, "the secret %s is not sent to %.200s; add that to its hosts", name, remote.Host)
	}
	return nil
}

// The helper is kept in the clone's config, and gives git the placeholder.
const cloneScript = `set -e
helper=
[ -z "$secret" ] || helper="!f() { echo username=x-access-token; echo password=\$$secret; }; f"
set -- --config "credential.helper=$helper"
[ "$depth" = 0 ] || set -- "$@" --depth "$depth"
start=$base
if [ -n "$branch" ]; then
	found=$(git -c "credential.helper=$helper" ls-remote -- "$url" "refs/heads/$branch")
	[ -z "$found" ] || start=$branch
fi
git clone -q "$@" ${start:+--branch "$start"} -- "$url" ` + workspaceDir + `
cd ` + workspaceDir + `
[ -z "$branch" ] || [ "$(git symbolic-ref --short -q HEAD)" = "$branch" ] || git checkout -q -b "$branch"
`

// With nothing new there is no push, which the server would refuse if it had moved on.
const pushScript = `set -e
git add -A
git config user.name >/dev/null || export GIT_AUTHOR_NAME=harness GIT_COMMITTER_NAME=harness
git config user.email >/dev/null || export EMAIL=harness@localhost
git diff --cached --quiet || git commit -q -m "${message:-Save the work of sandbox $sandbox}"
git rev-parse -q --verify HEAD >/dev/null || exit 0
target=${branch:-$(git symbolic-ref --short -q HEAD || true)}
known=refs/remotes/origin/${target:-HEAD}
! git merge-base --is-ancestor HEAD "$known" 2>/dev/null || exit 0
git push -q origin "HEAD${target:+:refs/heads/$target}"
# A shallow clone follows only the branch that it began on.
git update-ref "$known" HEAD
`

func clone(ctx context.Context, s *sandbox.Sandbox, git sandbox.Git) error {
	return runScript(ctx, s, "git clone", "/", cloneScript, "GIT_TERMINAL_PROMPT=0",
		"url="+git.URL, "branch="+git.Branch, "base="+git.Base, fmt.Sprint("depth=", git.Depth), "secret="+git.Secret)
}

// ErrNoGit refuses what needs a clone.
func ErrNoGit(s *sandbox.Sandbox) error {
	return fs.Errorf(syscall.EINVAL, "sandbox %s has no repository; give git=URL when you create one", s.Name())
}

// Push commits all that changed in the clone, and pushes it.
func (*Service) Push(ctx context.Context, s *sandbox.Sandbox) error {
	git := s.Info().Settings.Git
	if git.URL == "" {
		return ErrNoGit(s)
	}
	return runScript(ctx, s, "git push", workspaceDir, pushScript, "GIT_TERMINAL_PROMPT=0", "branch="+git.Branch, "sandbox="+s.Name(),
		"message="+s.Info().Settings.PushMessage)
}

func (v *Service) pushIfOwed(ctx context.Context, s *sandbox.Sandbox) error {
	if !s.Info().Settings.Git.PushOnExit {
		return nil
	}
	err := s.Start(ctx)
	if err == nil {
		err = v.Push(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("%w; %s is kept, so mend that, or set push off", err, s.Name())
	}
	return nil
}
