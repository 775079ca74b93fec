package backend

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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
func (c *Chooser) installed(d vmm.Driver, version string) string {
	return filepath.Join(c.opts.Home, "vmm", d.Name+"-"+version)
}

// programOf returns the program of the release at that path.
func programOf(d vmm.Driver, release string) string {
	if d.Release.InFolder {
		return filepath.Join(release, d.Program)
	}
	return release
}

func (c *Chooser) configured(d vmm.Driver) string { return c.opts.Settings[d.Setting] }

// binaries lists where a back end's program may be. A configured one has no fallback.
func (c *Chooser) binaries(d vmm.Driver) []string {
	if path := c.configured(d); path != "" {
		return []string{path}
	}
	return c.unconfigured(d)
}

// unconfigured lists the program on PATH, and then the installed releases, the pinned one first.
func (c *Chooser) unconfigured(d vmm.Driver) []string {
	if d.Release == nil {
		return []string{d.Program}
	}
	pinned := c.installed(d, d.Release.Version)
	paths := []string{d.Program, programOf(d, pinned)}
	entries, _ := os.ReadDir(filepath.Dir(pinned))
	for _, entry := range slices.Backward(entries) {
		path := filepath.Join(filepath.Dir(pinned), entry.Name())
		if strings.HasPrefix(entry.Name(), d.Name+"-") && path != pinned {
			paths = append(paths, programOf(d, path))
		}
	}
	return paths
}

// find returns the binary that new machines of a kind would use.
func (c *Chooser) find(ctx context.Context, k kind) (candidate, error) {
	return c.first(ctx, k, c.binaries(k.driver()), func(vmm.Platform) error { return nil })
}

// match returns a binary that can restore what that platform captured.
func (c *Chooser) match(ctx context.Context, from vmm.Platform) (candidate, error) {
	k := kind{from.VMM, from.Accel}
	d := k.driver()
	if d.DiskOnly || !slices.Contains(kindsOf(d), k) {
		return candidate{}, fs.Errorf(syscall.ENOTSUP, "this version of harness has no such back end")
	}
	binaries := c.binaries(d)
	if d.Release != nil {
		// A commit needs the very version that made it, wherever that is.
		binaries = slices.Concat(binaries, c.unconfigured(d))
	}
	return c.first(ctx, k, binaries, func(p vmm.Platform) error { return p.Restores(from) })
}

// first returns the first binary that suits, or what is wrong with the first that exists.
func (c *Chooser) first(ctx context.Context, k kind, binaries []string, suits func(vmm.Platform) error) (candidate, error) {
	if k.accel == vmm.KVM {
		if err := c.host.openKVM(); err != nil {
			return candidate{}, err
		}
	}
	d := k.driver()
	if d.Program == "" {
		found, err := c.open(ctx, candidate{kind: k, binary: c.configured(d), key: k.name + " " + k.accel})
		if err != nil {
			return candidate{}, err
		}
		return found, suits(found.backend.Platform())
	}
	var reason error
	for _, name := range binaries {
		path, err := exec.LookPath(name)
		if err != nil {
			if name == c.configured(d) {
				// This says more than why a fallback does not suit.
				reason = fs.Errorf(syscall.ENOENT, "the configured binary %s is missing or not executable", name)
			}
			continue
		}
		found, err := c.openFile(ctx, k, path)
		if err == nil {
			err = suits(found.backend.Platform())
		}
		if err == nil {
			return found, nil
		}
		reason = cmp.Or(reason, err)
	}
	return candidate{}, cmp.Or(reason, fs.Errorf(syscall.ENOENT, "%s", d.Missing))
}

func (c *Chooser) openFile(ctx context.Context, k kind, path string) (candidate, error) {
	info, err := os.Stat(path)
	if err != nil {
		return candidate{}, err
	}
	key := fmt.Sprintf("%s %s %q %d %d", k.name, k.accel, path, info.Size(), info.ModTime().UnixNano())
	return c.open(ctx, candidate{kind: k, binary: path, key: key})
}

// open runs a binary to learn its version, once for as long as its key stays the same.
func (c *Chooser) open(ctx context.Context, found candidate) (candidate, error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.opened[found.key] == nil {
		opened, err := c.host.open(ctx, found.kind, found.binary)
		if err != nil {
			return candidate{}, err
		}
		c.opened[found.key] = opened
	}
	found.backend = c.opened[found.key]
	return found, nil
}
