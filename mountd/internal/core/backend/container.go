package backend

import (
	"context"
	"syscall"
	"time"

	"harness/fs"
	"harness/vmm"
	"harness/vmm/container"
)

const containerTrial = time.Minute

// SharesKernel reports whether a name asks for a container.
func SharesKernel(name string) bool { return name == vmm.Container || name == "docker" }

func errNoTEE() error {
	return fs.Errorf(syscall.ENOTSUP, "the back end tee needs hardware for confidential VMs (AMD SEV-SNP or Intel TDX), "+
		"which no supported host has; use firecracker or qemu")
}

// container is not among the kinds, so nothing falls back on it.
func (c *Chooser) container(ctx context.Context) (vmm.Backend, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened[vmm.Container] == nil {
		opened, err := container.New(ctx, container.Config{Runtime: c.opts.ContainerRuntime})
		if err != nil {
			return nil, fs.Errorf(syscall.ENOTSUP, "back end container does not work here: %w", err)
		}
		c.opened[vmm.Container] = opened
	}
	return c.opened[vmm.Container], nil
}

// TryContainer starts one, and returns what ran it.
func (c *Chooser) TryContainer(ctx context.Context) (runtime string, err error) {
	opened, err := c.container(ctx)
	if err != nil {
		return "", err
	}
	return opened.Platform().Version, c.host.boot(ctx, opened, containerTrial)
}
