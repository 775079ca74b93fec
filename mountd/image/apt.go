package image

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

const defaultMirror = "http://deb.debian.org/debian"

// An archive is one release of Debian's package archive, as seen by the host's
// apt from a private folder in which nothing is installed.
type archive struct{ dir, suite, keyring string }

// openArchive fetches and verifies the package lists.
func openArchive(ctx context.Context, b *build, r release) (archive, error) {
	osRelease, _ := os.ReadFile("/etc/os-release") // a host without one gets to try
	if err := checkHost(string(osRelease)); err != nil {
		return archive{}, err
	}
	mirror, err := chooseMirror(os.Getenv("HARNESS_MIRROR"))
	if err != nil {
		return archive{}, err
	}
	if err := require(aptGet(), dpkgDeb()); err != nil {
		return archive{}, err
	}
	keyring, err := hostKeyring(keyringStem)
	if err != nil {
		return archive{}, err
	}
	a := archive{dir: filepath.Join(b.scratch, "apt"), suite: r.suite, keyring: keyring}
	return a, a.fetchLists(ctx, b, mirror)
}

func (a archive) fetchLists(ctx context.Context, b *build, mirror string) error {
	if err := a.configure(ctx); err != nil {
		return err
	}
	b.step("fetching package lists")
	err := a.update(ctx, a.releaseSources(mirror)+a.securitySource(mirror))
	if err != nil && ctx.Err() == nil && mirror != defaultMirror {
		if err = a.update(ctx, a.releaseSources(mirror)); err == nil {
			b.step("the mirror has no security updates; going on without them")
		}
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, syscall.ENOKEY) {
		return err
	}
	return fmt.Errorf("cannot read Debian's package lists; check the network and apt's proxy, or set HARNESS_MIRROR: %w", err)
}

func chooseMirror(override string) (string, error) {
	if override == "" {
		return defaultMirror, nil
	}
	if u, err := url.Parse(override); err != nil || u.Scheme == "" || strings.ContainsAny(override, " \t#") {
		return "", fs.Errorf(syscall.EINVAL, "HARNESS_MIRROR is %q: give a URL such as %s", override, defaultMirror)
	}
	return strings.TrimRight(override, "/"), nil
}

func (a archive) releaseSources(mirror string) string {
	return a.source(mirror, a.suite) + a.source(mirror, a.suite+"-updates")
}

func (a archive) securitySource(mirror string) string {
	return a.source(mirror+"-security", a.suite+"-security")
}

func (a archive) source(mirror, suite string) string {
	return fmt.Sprintf("deb [signed-by=%s] %s %s main\n", a.keyring, mirror, suite)
}

// configure writes a configuration that shares only network settings with the
// host's, so that none of its sources, pins or hooks apply.
func (a archive) configure(ctx context.Context) error {
	if strings.ContainsAny(a.dir, "\"\n") {
		return fs.Errorf(syscall.EINVAL, "apt cannot work in %q: set HARNESS_CACHE to a path without quotes", a.dir)
	}
	for _, dir := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
		if err := os.MkdirAll(filepath.Join(a.dir, dir), 0o755); err != nil {
			return err
		}
	}
	host, err := output(ctx, aptConfig().command(ctx, "dump"))
	if err != nil {
		return err
	}
	config := fmt.Sprintf(`Dir "%s/";
Dir::State::status "/dev/null";
Dir::Etc::netrc "/etc/apt/auth.conf";
Dir::Etc::netrcparts "/etc/apt/auth.conf.d";
Dir::Cache::srcpkgcache "";
APT::Architecture "amd64";
APT::Architectures { "amd64"; };
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
%s`, a.dir, networkSettings(string(host)))
	return os.WriteFile(filepath.Join(a.dir, "apt.conf"), []byte(config), 0o600)
}

// networkSettings picks from the output of apt-config dump what says how to
// reach a mirror, and how old its lists may be.
func networkSettings(dump string) string {
	var kept strings.Builder
	for line := range strings.Lines(dump) {
		for _, prefix := range []string{"http::", "https::", "ftp::", "forceipv", "retries ", "check-valid-until ", "check-date "} {
			if strings.HasPrefix(strings.ToLower(line), "acquire::"+prefix) {
				kept.WriteString(line)
			}
		}
	}
	return kept.String()
}

func (a archive) command(ctx context.Context, p program, args ...string) *exec.Cmd {
	cmd := p.command(ctx, args...)
	cmd.Env = append(cmd.Env, "APT_CONFIG="+filepath.Join(a.dir, "apt.conf"))
	return cmd
}

func (a archive) update(ctx context.Context, sources string) error {
	if err := os.WriteFile(filepath.Join(a.dir, "etc/apt/sources.list"), []byte(sources), 0o600); err != nil {
		return err
	}
	cmd := a.command(ctx, aptGet(), "update", "-o", "APT::Update::Error-Mode=any")
	var progress strings.Builder
	cmd.Stdout = &progress
	err := run(ctx, cmd)
	// apt has one exit code for every failure. These are the words of gpgv and of sqv.
	if said := progress.String(); err != nil && (strings.Contains(said, "NO_PUBKEY") || strings.Contains(said, "Missing key")) {
		return fs.Errorf(syscall.ENOKEY, "%s has none of the keys that sign the mirror's %s: upgrade the package debian-archive-keyring, which is new enough in %s",
			a.keyring, a.suite, supportedHosts)
	}
	return err
}

// dependency returns the package that a metapackage stands for.
func (a archive) dependency(ctx context.Context, meta string) (string, error) {
	out, err := output(ctx, a.command(ctx, aptCache(), "depends", meta))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(out)) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "Depends: "); ok {
			return name, nil
		}
	}
	return "", fs.Errorf(syscall.ENOENT, "the mirror's %s depends on no package: try another HARNESS_MIRROR", meta)
}

// download fetches one package without its dependencies.
func (a archive) download(ctx context.Context, name string) (deb string, err error) {
	cmd := a.command(ctx, aptGet(), "download", name)
	if cmd.Dir, err = os.MkdirTemp(a.dir, "deb"); err != nil {
		return "", err
	}
	if err := run(ctx, cmd); err != nil {
		return "", err
	}
	debs, err := debsIn(cmd.Dir)
	if err != nil {
		return "", err
	}
	return debs[0], nil
}

// downloadAll fetches packages with all that they depend on.
func (a archive) downloadAll(ctx context.Context, names ...string) (debs []string, err error) {
	args := append([]string{"install", "--yes", "--download-only"}, names...)
	if err := run(ctx, a.command(ctx, aptGet(), args...)); err != nil {
		return nil, err
	}
	return debsIn(filepath.Join(a.dir, "var/cache/apt/archives"))
}

func debsIn(dir string) (debs []string, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ".deb") {
			debs = append(debs, filepath.Join(dir, file.Name()))
		}
	}
	if err == nil && len(debs) == 0 {
		err = fs.Errorf(syscall.EIO, "apt-get left no package in %s", dir)
	}
	return debs, err
}
