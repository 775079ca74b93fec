package backend

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	pinnedVersion   = "1.16.1"
	officialRelease = "https://github.com/firecracker-microvm/firecracker/releases/download"
)

// Install sees to it that a host with KVM has Firecracker. Its error is only a
// notice, since QEMU works without.
func (c *Chooser) Install(ctx context.Context, progress io.Writer) error {
	if progress == nil {
		progress = io.Discard
	}
	if err := c.host.openKVM(); err != nil {
		fmt.Fprintf(progress, "Firecracker is not needed: %v\n", err)
		return nil
	}
	found, err := c.find(ctx, kind{"firecracker", "kvm"})
	if err == nil {
		fmt.Fprintf(progress, "Firecracker %s is at %s\n", found.backend.Platform().Version, found.binary)
		return nil
	}
	if c.opts.Firecracker != "" {
		return err
	}
	if failure := c.kvmFailure(ctx); failure != "" {
		fmt.Fprintf(progress, "Firecracker is not needed, as KVM does not work here: %s\n", failure)
		return nil
	}

	fmt.Fprintf(progress, "Downloading Firecracker %s\n", pinnedVersion)
	if err := c.download(ctx); err != nil {
		return fmt.Errorf("could not install Firecracker %s: %w; run harness setup again, or put firecracker on PATH", pinnedVersion, err)
	}
	fmt.Fprintf(progress, "Firecracker %s is at %s\n", pinnedVersion, c.installed(pinnedVersion))
	return nil
}

// kvmFailure is QEMU's evidence, if beyond doubt, that KVM boots no guest.
func (c *Chooser) kvmFailure(ctx context.Context) string {
	found, err := c.find(ctx, kind{"qemu", "kvm"})
	if err != nil || c.try(ctx, found, false) == nil {
		return ""
	}
	if v, _ := recall(c.verdictPath(found)); v.Until.IsZero() {
		return v.Failure
	}
	return ""
}

// download gives the binary its name only when it is verified, durable and runs.
func (c *Chooser) download(ctx context.Context) error {
	target := c.installed(pinnedVersion)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(target), "download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := release{base: cmp.Or(c.opts.ReleaseURL, officialRelease), version: pinnedVersion, silence: maxSilence}.fetch(ctx, dir)
	if err != nil {
		return err
	}
	opened, err := c.host.open(ctx, kind{"firecracker", "kvm"}, binary)
	if err != nil {
		return err
	}
	if got := opened.Platform().Version; got != pinnedVersion {
		return fmt.Errorf("the release holds version %s", got)
	}
	return os.Rename(binary, target)
}
