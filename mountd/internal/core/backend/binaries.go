package backend

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"harness/fs"
	"harness/vmm"
)

// A candidate is a binary that runs and whose version is acceptable.
type candidate struct {
	kind
	binary  string
	key     string // changes when the binary is replaced
	backend vmm.Backend
}

// installed is where a release is kept. None is ever removed, as commits may need it.
func (c *Chooser) installed(version string) string {
	return filepath.Join(c.opts.Home, "vmm", "firecracker-"+version)
}

// binaries lists where a kind's binary may be. A configured one has no fallback.
func (c *Chooser) binaries(k kind) []string {
	switch {
	case k.name == "qemu":
		return []string{cmp.Or(c.opts.QEMU, "qemu-system-x86_64")}
	case c.opts.Firecracker != "":
		return []string{c.opts.Firecracker}
	}
	return append([]string{"firecracker"}, c.kept()...)
}

// kept lists the installed releases, the pinned one first.
func (c *Chooser) kept() []string {
	pinned := c.installed(pinnedVersion)
	paths := []string{pinned}
	entries, _ := os.ReadDir(filepath.Dir(pinned))
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(filepath.Dir(pinned), entry.Name())
		if is, _ := filepath.Match("firecracker-*", entry.Name()); is && path != pinned {
			paths = append(paths, path)
		}
	}
	return paths
}

// find returns the binary that new machines of a kind would use.
func (c *Chooser) find(ctx context.Context, k kind) (candidate, error) {
	return c.first(ctx, k, c.binaries(k), func(vmm.Platform) error { return nil })
}

// match returns a binary that can restore what that platform captured.
func (c *Chooser) match(ctx context.Context, from vmm.Platform) (candidate, error) {
	k := kind{from.VMM, from.Accel}
	if !slices.Contains(kinds(), k) {
		return candidate{}, fs.Errorf(syscall.ENOTSUP, "this version of harness has no such back end")
	}
	binaries := c.binaries(k)
	if k.name == "firecracker" {
		binaries = slices.Concat(binaries, []string{"firecracker"}, c.kept())
	}
	return c.first(ctx, k, binaries, func(p vmm.Platform) error { return p.Restores(from) })
}

// first returns the first binary that suits, or what is wrong with the first that exists.
func (c *Chooser) first(ctx context.Context, k kind, binaries []string, suits func(vmm.Platform) error) (candidate, error) {
	if k.accel == "kvm" {
		if err := c.host.openKVM(); err != nil {
			return candidate{}, err
		}
	}
	var reason error
	for _, name := range binaries {
		path, err := exec.LookPath(name)
		if err != nil {
			if name == c.opts.Firecracker {
				reason = missing(name) // says more than why a fallback does not suit
			}
			continue
		}
		found, err := c.open(ctx, k, path)
		if err == nil {
			err = suits(found.backend.Platform())
		}
		if err == nil {
			return found, nil
		}
		reason = cmp.Or(reason, err)
	}
	if reason == nil {
		reason = missing(binaries[0])
	}
	return candidate{}, reason
}

func missing(binary string) error {
	switch binary {
	case "firecracker":
		return fs.Errorf(syscall.ENOENT, "firecracker is not installed; where KVM works, run harness setup or put it on PATH")
	case "qemu-system-x86_64":
		return fs.Errorf(syscall.ENOENT, "%s is not on PATH; install QEMU (on Debian and Ubuntu, the package qemu-system-x86)", binary)
	}
	return fs.Errorf(syscall.ENOENT, "the configured binary %s is missing or not executable", binary)
}

// open runs a binary to learn its version, once for as long as the file stays the same.
func (c *Chooser) open(ctx context.Context, k kind, path string) (candidate, error) {
	info, err := os.Stat(path)
	if err != nil {
		return candidate{}, err
	}
	found := candidate{kind: k, binary: path}
	found.key = fmt.Sprintf("%s %s %q %d %d", k.name, k.accel, path, info.Size(), info.ModTime().UnixNano())

	c.mu.Lock()
	found.backend = c.opened[found.key]
	c.mu.Unlock()
	if found.backend != nil {
		return found, nil
	}
	if found.backend, err = c.host.open(ctx, k, path); err != nil {
		return candidate{}, err
	}
	c.mu.Lock()
	c.opened[found.key] = found.backend
	c.mu.Unlock()
	return found, nil
}
