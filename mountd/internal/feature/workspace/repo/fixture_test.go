package repo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/local"
	"harness/mountd/internal/hostgit/gittest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t testing.TB, what, got, wanted string) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, wanted)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// A shell plays a guest, with a folder for its root and a home of its own.
type shell struct {
	dir   string
	root  fs.Dir
	path  string
	env   []string
	after map[string]string // scripts that run after the steps that they are named for
	runs  int
}

func newShell(t testing.TB) *shell {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	gittest.Sh(t, dir, `mkdir bin etc root workspace; ln -s "$(command -v sh)" bin/sh`)
	root, err := local.Open(dir)
	check(t, err)
	t.Cleanup(func() { root.Close() })
	return &shell{dir: dir, root: root, path: os.Getenv("PATH")}
}

// useBusybox leaves the guest only busybox, and the programs that are named.
func (g *shell) useBusybox(t testing.TB, programs ...string) {
	if _, err := exec.LookPath("busybox"); err != nil {
		t.Skip("this needs busybox")
	}
	gittest.Sh(t, g.dir, `rm bin/sh; "$(command -v busybox)" --install -s bin
		for program in `+strings.Join(programs, " ")+`; do ln -s "$(command -v $program)" bin; done`)
	g.path = g.dir + "/bin"
}

func (g *shell) Root(context.Context) (fs.Dir, error) { return g.root, nil }

func (g *shell) Run(ctx context.Context, what, script string, env ...string) error {
	g.runs++
	out, err := g.command(ctx, script, env...).CombinedOutput()
	if after := g.after[what]; err == nil && after != "" {
		out, err = g.command(ctx, gittest.Helpers+after).CombinedOutput()
	}
	if err != nil {
		return fmt.Errorf("%s failed (%w), and said %q", what, err, out)
	}
	return nil
}

func (g *shell) command(ctx context.Context, script string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, g.dir+"/bin/sh", "-c", script)
	cmd.Dir = g.dir
	cmd.Env = append([]string{"PATH=" + g.path, "HOME=" + g.dir + "/root", "GIT_CONFIG_SYSTEM=" + g.dir + "/etc/gitconfig",
		"GIT_CEILING_DIRECTORIES=" + g.dir}, slices.Concat(g.env, env)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// sh runs a script in the guest's workspace.
func (g *shell) sh(t testing.TB, script string) string {
	t.Helper()
	var said strings.Builder
	cmd := g.command(t.Context(), gittest.Helpers+"cd workspace\n"+script)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("in the guest: %s\n%v: %s%s", script, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

// A rig is a host's folder and a guest that has its files.
type rig struct {
	Project
	t     testing.TB
	guest *shell
}

// newRig runs a script in an empty home. The folder in which that ends is the project's.
func newRig(t testing.TB, script string) *rig {
	r := &rig{t: t, guest: newShell(t)}
	r.Project = Project{Sandbox: "box", Scratch: t.TempDir(), Folder: gittest.Sh(t, gittest.Home(t), "{\n"+script+"\n} >&2; pwd -P")}
	r.Nested = strings.Fields(r.host(`find . -mindepth 2 -name .git -prune | sed 's|^\./||; s|/\.git$||'`))
	r.host("tar c --exclude=.git . | tar x -C " + r.guest.dir + "/workspace")
	t.Cleanup(func() {
		want(t, "litter", gittest.Sh(t, r.Scratch, "ls -A; ls -A "+r.guest.dir+" | grep harness || true"), "")
	})
	return r
}

func seeded(t testing.TB, script string) *rig {
	r := newRig(t, script)
	r.seed()
	return r
}

func (r *rig) host(script string) string {
	r.t.Helper()
	return gittest.Sh(r.t, r.Folder, script)
}

func (r *rig) inGuest(script string) string {
	r.t.Helper()
	return r.guest.sh(r.t, script)
}

func (r *rig) wantSame(script string) {
	r.t.Helper()
	want(r.t, "in the guest, "+script, r.inGuest(script), r.host(script))
}

func (r *rig) seed() []string {
	r.t.Helper()
	before := r.gitFiles()
	notes, err := Seed(r.t.Context(), r.guest, r.Project)
	check(r.t, err)
	want(r.t, "the host's git folders after Seed", r.gitFiles(), before)
	return notes
}

// gitFiles lists all files in git folders in the home, with their checksums.
func (r *rig) gitFiles() string {
	return r.host(`cd; find . -path '*/.git/*' -type f -exec cksum {} + | sort -k 3`)
}

// usersFiles is gitFiles, less what a fetch may add.
func (r *rig) usersFiles() string {
	var kept strings.Builder
	for line := range strings.Lines(r.gitFiles() + "\n") {
		if !strings.Contains(line, "/objects/pack/pack-") && !strings.Contains(line, "/refs/remotes/harness/") && !strings.Contains(line, "/refs/harness/") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// fetch also checks that a dry run foretells it, and that the user's files stay.
// It returns the refs that moved, less their common start.
func (r *rig) fetch() string {
	r.t.Helper()
	all, users := r.gitFiles(), r.usersFiles()
	foretold, err := DryFetch(r.t.Context(), r.guest, r.Project)
	check(r.t, err)
	want(r.t, "the host's git folders after DryFetch", r.gitFiles(), all)
	moved, err := Fetch(r.t.Context(), r.guest, r.Project)
	check(r.t, err)
	want(r.t, "DryFetch", fmt.Sprint(foretold), fmt.Sprint(moved))
	want(r.t, "the user's files after Fetch", r.usersFiles(), users)
	var names []string
	for _, m := range moved {
		want(r.t, m.Ref, r.host(fmt.Sprintf("cd %q; git fsck --no-dangling >&2; git rev-parse %q", m.Dir, m.Ref)), m.New)
		names = append(names, strings.TrimPrefix(m.Dir+":", ".:")+strings.TrimPrefix(m.Ref, trackingRoot))
	}
	return strings.Join(names, " ")
}

func (r *rig) wantFetch(refs string) {
	r.t.Helper()
	want(r.t, "fetched", r.fetch(), refs)
}

// wantRefusal checks that a fetch fails so, and changes nothing.
func (r *rig) wantRefusal(part string) {
	r.t.Helper()
	before := r.gitFiles()
	_, err := Fetch(r.t.Context(), r.guest, r.Project)
	wantError(r.t, err, part)
	want(r.t, "the host's git folders after a refusal", r.gitFiles(), before)
}

func (r *rig) wantStranded(phrases string) {
	r.t.Helper()
	stranded, err := Stranded(r.t.Context(), r.guest, r.Project)
	check(r.t, err)
	want(r.t, "stranded", strings.Join(stranded, "; "), phrases)
}
