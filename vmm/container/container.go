// Package container runs a machine's init and disk under crun or runc, on the
// host's own kernel and at its speed. It needs root.
//
// A container has no memory or device state to capture: a capture pauses it and
// settles its disk, and going back to one is a boot. The host's kernel mounts
// the disk, so the back end is a vmm.Mounter.
package container

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"harness/vmm"
	"harness/vmm/internal/host"
	"harness/vmm/internal/rebuild"
	"harness/vmm/internal/supervisor"
)

// A Config chooses a runtime.
type Config struct {
	Runtime string // crun or runc, by name or path; "" takes the first of them on PATH
}

type backend struct {
	rebuild.Copier
	runtime  string
	platform vmm.Platform
	cgroups  supervisor.Cgroups
}

var _ vmm.Mounter = (*backend)(nil)

// New checks that the host has what containers need. Only a boot shows that it allows them.
func New(ctx context.Context, config Config) (vmm.Backend, error) {
	copier, err := rebuild.New()
	if err != nil {
		return nil, err
	}
	runtimes := []string{"crun", "runc"}
	if config.Runtime != "" {
		runtimes = []string{config.Runtime}
	}
	machine, err := host.Read()
	if err != nil {
		return nil, err
	}
	b := &backend{Copier: copier, platform: vmm.Platform{VMM: driverName, Accel: vmm.Native, CPU: machine.CPU, HostKernel: machine.Kernel}}
	if b.runtime, err = host.FindProgram("crun", runtimes...); err != nil {
		return nil, err
	}
	if b.platform.Version, err = askVersion(ctx, b.runtime); err != nil {
		return nil, err
	}
	if b.cgroups, err = supervisor.FindCgroups(); err != nil {
		return nil, err
	}
	b.cgroups.Sweep()
	return b, nil
}

var versionLine = regexp.MustCompile(`^(crun|runc) version (\S+)`)

func askVersion(ctx context.Context, runtime string) (string, error) {
	said, _ := exec.CommandContext(ctx, runtime, "--version").Output() // one that fails says nothing
	found := versionLine.FindStringSubmatch(string(said))
	if found == nil {
		return "", fmt.Errorf("%s is neither crun nor runc; apt-get install crun: %w", runtime, syscall.ENOEXEC)
	}
	return found[1] + " " + found[2], nil
}

func (b *backend) Platform() vmm.Platform { return b.platform }

// Boot takes only init from the kernel's files.
func (b *backend) Boot(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Machine, error) {
	if spec.CPUs < 1 || spec.MemorySize <= 0 {
		return nil, fmt.Errorf("a container needs a CPU and some memory: %w", syscall.EINVAL)
	}
	plan := supervisor.Plan{Runtime: b.runtime, Runc: strings.HasPrefix(b.platform.Version, "runc"),
		CPUs: spec.CPUs, Memory: spec.MemorySize, Cgroups: b.cgroups.NewChild()}
	var err error
	if plan.Initrd, err = filepath.Abs(kernel.Initrd); err != nil {
		return nil, err
	}
	if plan.Shared, err = filepath.Abs(cmp.Or(spec.Shared, spec.Dir)); err != nil {
		return nil, err
	}
	if plan.Disk, err = filepath.Abs(spec.Disk); err != nil {
		return nil, err
	}
	return start(ctx, spec.Dir, plan)
}

func (b *backend) Restore(context.Context, vmm.Spec, []byte) (vmm.Machine, error) {
	return nil, fmt.Errorf("a container has no memory to restore; boot it from the disk: %w", syscall.ENOTSUP)
}
