package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"harness/vmm"
)

// NoDownload names the environment variable that forbids downloading a release
// from its official site. A configured mirror is still used.
const NoDownload = "HARNESS_NO_VMM_DOWNLOAD"

// Install downloads the back ends that have a release, if this host can use them
// and lacks them. Its error is only a notice, since others work without.
func (c *Chooser) Install(ctx context.Context, progress io.Writer) (notices error) {
	if progress == nil {
		progress = io.Discard
	}
	for _, d := range vmm.Drivers() {
		if d.Release == nil {
			continue
		}
		k := kindsOf(d)[0]
		if err := c.install(ctx, k, progress); err != nil {
			notices = errors.Join(notices, fmt.Errorf("going on without %v: %w", k, err))
		}
	}
	return notices
}

func (c *Chooser) install(ctx context.Context, k kind, progress io.Writer) error {
	d := k.driver()
	if err := c.host.openKVM(); err != nil && k.accel == vmm.KVM {
		fmt.Fprintf(progress, "%v is not needed: %v\n", k, err)
		return nil
	}
	if d.MountsDisk && !c.host.mayMount() {
		fmt.Fprintf(progress, "%v is not installed, as it needs root\n", k)
		return nil
	}
	found, err := c.find(ctx, k)
	if err == nil {
		fmt.Fprintf(progress, "%v %s is at %s\n", k, found.backend.Platform().Version, found.binary)
		return nil
	}
	if c.configured(d) != "" {
		return err
	}
	if failure := c.kvmFailure(ctx, k); failure != "" {
		fmt.Fprintf(progress, "%v is not needed, as KVM does not work here: %s\n", k, failure)
		return nil
	}

	if !c.mayDownload(d) {
		return fmt.Errorf("%s is set, and config.toml names no mirror", NoDownload)
	}
	return c.announcedDownload(ctx, k, progress)
}

func (c *Chooser) mayDownload(d vmm.Driver) bool {
	return os.Getenv(NoDownload) == "" || c.opts.Settings[d.Release.Setting] != ""
}

func (c *Chooser) announcedDownload(ctx context.Context, k kind, progress io.Writer) error {
	d := k.driver()
	version := d.Release.Version
	fmt.Fprintf(progress, "Downloading %v %s\n", k, version)
	if err := c.download(ctx, k); err != nil {
		return fmt.Errorf("could not install %v %s: %w; run harness setup to try again, or put %s on PATH", k, version, err, d.Program)
	}
	fmt.Fprintf(progress, "%v %s is at %s\n", k, version, programOf(d, c.installed(d, version)))
	return nil
}

// kvmFailure is another back end's evidence, if beyond doubt, that KVM would boot
// no guest of this kind.
func (c *Chooser) kvmFailure(ctx context.Context, wanted kind) string {
	for _, k := range kinds() {
		if wanted.accel != vmm.KVM || k.accel != vmm.KVM {
			continue
		}
		found, err := c.find(ctx, k)
		if err != nil {
			continue
		}
		if c.try(ctx, found, false) == nil {
			return ""
		}
		if v, _ := recall(c.verdictPath(found)); v.Until.IsZero() && !v.Booted {
			return v.Failure
		}
	}
	return ""
}

// download gives the release its name only when it is verified, durable and runs.
func (c *Chooser) download(ctx context.Context, k kind) error {
	release := k.driver().Release
	target := c.installed(k.driver(), release.Version)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(target), "download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fetched, err := release.Fetch(ctx, c.opts.Settings[release.Setting], dir)
	if err != nil {
		return err
	}
	opened, err := c.host.open(ctx, k, programOf(k.driver(), fetched))
	if err != nil {
		return err
	}
	if got := opened.Platform().Version; got != release.Version {
		return fmt.Errorf("the release holds version %s", got)
	}
	return os.Rename(fetched, target)
}
