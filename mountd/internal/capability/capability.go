// Package capability says what a new sandbox may ask for, and gives the core
// images with that added. Additions are made on the host and cached, so a guest
// needs no network to get them.
package capability

import (
	"context"
	"slices"
	"strings"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm"
)

// A Capability is one word of capabilities=.
type Capability struct {
	ID, Label, Description string // the ID is in lower case
	// Includes holds the IDs of others that come with it.
	Includes []string
	// Adds is put on top of the image, if it has a name. The fields below count only then.
	Adds image.Addition
	// Env is set for every command, and Path is a folder that ends their PATH.
	Env  []string
	Path string
	// Start is a script that runs after every boot. So what it leaves running in
	// a template is running in each new sandbox.
	Start string
}

// Basic returns those that every sandbox has, asked for or not.
func Basic() []Capability {
	return []Capability{
		{ID: "exec", Label: "Commands", Description: "Run a command, and get or stream its output."},
		{ID: "terminal", Label: "Terminal", Description: "Run a command on a terminal, over a WebSocket."},
		{ID: "files", Label: "Files", Description: "Read, write and remove a sandbox's files."},
		{ID: "snapshots", Label: "Snapshots", Description: "Commit memory, processes and disk, and go back to them."},
		{ID: "forks", Label: "Forks", Description: "Copy a running sandbox."},
	}
}

// Images shows the image cache to the core.
type Images struct {
	Cache   image.Cache
	Offered []Capability
}

// Kernel returns what every guest boots, and its digest.
func (i Images) Kernel(ctx context.Context) (vmm.Kernel, string, error) {
	kernel, err := i.Cache.Kernel(ctx)
	return vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd}, kernel.Digest, err
}

// Capabilities describes those on offer.
func (i Images) Capabilities() (all []sandbox.Capability) {
	for _, c := range i.Offered {
		all = append(all, sandbox.Capability{ID: c.ID, Label: c.Label, Description: c.Description, Installs: len(i.installing([]string{c.ID})) > 0})
	}
	return all
}

// installing returns those among ids, or included by them, that add to an image.
func (i Images) installing(ids []string) []Capability {
	wanted := slices.Clone(ids)
	for _, c := range i.Offered {
		if slices.Contains(ids, c.ID) {
			wanted = append(wanted, c.Includes...)
		}
	}
	return slices.DeleteFunc(slices.Clone(i.Offered), func(c Capability) bool { return c.Adds.Name == "" || !slices.Contains(wanted, c.ID) })
}

// Image returns the named image with what the capabilities add.
func (i Images) Image(ctx context.Context, name string, capabilities []string) (sandbox.Image, error) {
	installing := i.installing(capabilities)
	var additions []image.Addition
	for _, c := range installing {
		additions = append(additions, c.Adds)
	}
	found, err := i.Cache.Extend(ctx, name, additions)
	described := sandbox.Image{Name: found.Name, Digest: found.Digest, Env: slices.Clone(found.Env), WorkDir: found.WorkDir, User: found.User, MinDisk: found.MinDisk,
		WriteDisk: func(ctx context.Context, size int64, path string) error {
			return i.Cache.WriteDisk(ctx, found, size, path)
		}}
	for _, c := range installing {
		for at, setting := range described.Env {
			if strings.HasPrefix(setting, "PATH=") && c.Path != "" {
				described.Env[at] += ":" + c.Path
			}
		}
		if described.Env = append(described.Env, c.Env...); c.Start != "" {
			described.Start += "(\n" + c.Start + "\n) || exit\n"
		}
	}
	return described, err
}
