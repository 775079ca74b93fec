package image

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

//go:embed debian.sh
var debianScript string

//go:embed pack.sh
var packScript string

// A system is an installation of Debian.
type system struct {
	release
	// packages come on top of those that every system has.
	packages []string
	// script runs as root once they are installed.
	script string
}

func debianSystem() system { return system{release: debian13(), packages: []string{"mount"}} }

// write installs Debian the way debootstrap does: the essential packages
// are extracted so that dpkg can run, and dpkg then installs everything.
func (s system) write(ctx context.Context, b *build, w io.Writer) error {
	debian, err := openArchive(ctx, b, s.release)
	if err != nil {
		return err
	}
	b.step("downloading packages")
	essential := append([]string{"?essential", "mawk"}, s.alsoEssential...)
	first, err := debian.downloadAll(ctx, essential...)
	if err != nil {
		return err
	}
	all, err := debian.downloadAll(ctx, slices.Concat(essential, []string{"adduser", "apt", "ca-certificates", "curl", "git", "login", "netbase", "passwd", "procps"}, s.packages)...)
	if err != nil {
		return err
	}
	root, err := newFakeRoot(ctx, debian, filepath.Join(b.scratch, "fake"))
	if err != nil {
		return err
	}
	b.step("extracting the essential packages")
	if err := layOutDebian(ctx, root.dir(), first, all); err != nil {
		return err
	}
	b.step("installing packages")
	inGuest := archive{suite: s.suite, keyring: s.keyring}
	env := []string{"DEBIAN_FRONTEND=noninteractive", "SOURCES=" + inGuest.releaseSources(defaultMirror) + inGuest.securitySource(defaultMirror), "HOSTS=" + hosts}
	log, err := os.Create(b.dir + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	switch err := root.run(ctx, debianScript+s.script+packScript, env, w, log); {
	case errors.Is(err, syscall.EIO):
		return fmt.Errorf("installing the packages failed (%w): see %s", err, log.Name())
	case err != nil:
		return err
	}
	return os.Remove(log.Name())
}

// layOutDebian makes a tree with /usr merged, the first packages extracted, and
// every package waiting in /debs/first or /debs/rest.
func layOutDebian(ctx context.Context, root string, first, all []string) error {
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		if err := os.MkdirAll(filepath.Join(root, "usr", name), 0o755); err != nil {
			return err
		}
		if err := os.Symlink("usr/"+name, filepath.Join(root, name)); err != nil {
			return err
		}
	}
	for _, deb := range all {
		queue := filepath.Join(root, "debs/rest")
		if slices.Contains(first, deb) {
			queue = filepath.Join(root, "debs/first")
			if err := extractDeb(ctx, deb, root); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(queue, 0o755); err != nil {
			return err
		}
		if err := os.Rename(deb, filepath.Join(queue, filepath.Base(deb))); err != nil {
			return err
		}
	}
	return nil
}
