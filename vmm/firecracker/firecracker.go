// Package firecracker runs machines on Firecracker, which needs KVM.
//
// A capture is a diff snapshot written into the machine's sink. Its state, and
// the memory and disk files with the changes applied, are ordinary Firecracker
// snapshot files. They name the drive "disk" and the vsock socket "vsock",
// relative to the VMM's folder, because a load can't move a drive.
//
// Every capture resets the link's vsock connection, also one that fails.
package firecracker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"harness/vmm"
	"harness/vmm/internal/launch"
)

// Names in the VMM's folder. Snapshots record diskFile and vsockSocket.
const (
	apiSocket   = "api"
	vsockSocket = "vsock"
	kernelFile  = "kernel"
	initrdFile  = "initrd"
	memoryFile  = "memory"
	diskFile    = "disk"
	sinkFile    = "sink"
	stateFile   = "state"
	loadedFile  = "loaded-state"
)

const maxCPUs = 32

// bootArgs replaces Firecracker's own, which forbid modules. A reboot through
// the keyboard controller, as after a panic, is what ends the VMM.
const bootArgs = "console=ttyS0 quiet reboot=k panic=-1 i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd " +
	"swiotlb=noforce rcupdate.rcu_expedited=1 harness.link=vsock"

// Config says which Firecracker to run.
type Config struct {
	Binary string // "" is the firecracker on PATH
}

type backend struct {
	binary   string
	platform vmm.Platform
	launch   func(launch.Spec) (process, error)
}

// New finds the binary and checks its version. Only a boot shows whether KVM works.
func New(ctx context.Context, config Config) (vmm.Backend, error) {
	name := cmp.Or(config.Binary, "firecracker")
	binary, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("%s is not installed or not executable: %w", name, syscall.ENOENT)
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	probe := exec.CommandContext(ctx, binary, "--version")
	probe.WaitDelay = time.Second
	output, err := probe.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s --version: %w", binary, cmp.Or(ctx.Err(), err))
	}
	version, err := checkVersion(string(output))
	if err != nil {
		return nil, fmt.Errorf("%s can't be used: %w", binary, err)
	}
	platform, err := hostPlatform(version)
	if err != nil {
		return nil, err
	}
	return &backend{
		binary:   binary,
		platform: platform,
		launch:   func(spec launch.Spec) (process, error) { return launch.Start(spec) },
	}, nil
}

func (b *backend) Platform() vmm.Platform { return b.platform }

func (b *backend) Boot(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Machine, error) {
	return b.start(ctx, spec, map[string]string{kernelFile: kernel.Image, initrdFile: kernel.Initrd},
		machineConfig{CPUs: spec.CPUs, MemoryMiB: spec.MemorySize >> 20, TrackDirtyPages: true},
		bootSource{Kernel: kernelFile, Initrd: initrdFile, Args: bootArgs},
		// The default cache type would ignore the guest's flushes.
		drive{ID: "disk", Path: diskFile, Cache: "Writeback", Engine: "Sync"},
		vsockDevice{CID: guestCID, Socket: vsockSocket},
		balloon{Reporting: true},
		action{Type: "InstanceStart"},
	)
}

func (b *backend) Restore(ctx context.Context, spec vmm.Spec, state []byte) (vmm.Machine, error) {
	path := filepath.Join(spec.Dir, loadedFile)
	if err := os.WriteFile(path, state, 0o600); err != nil {
		return nil, err
	}
	defer os.Remove(path)
	return b.start(ctx, spec, map[string]string{memoryFile: spec.Memory}, loadSnapshot{
		State:           loadedFile,
		Memory:          memoryBackend{Type: "File", Path: memoryFile},
		TrackDirtyPages: true, // a snapshot does not remember this
		Resume:          true,
	})
}

// start launches a VMM that may read the given files, and sends it requests.
func (b *backend) start(ctx context.Context, spec vmm.Spec, readOnly map[string]string, requests ...request) (vmm.Machine, error) {
	switch {
	case spec.CPUs < 1 || spec.CPUs > maxCPUs:
		return nil, fmt.Errorf("firecracker runs 1 to %d CPUs, not %d: %w", maxCPUs, spec.CPUs, syscall.EINVAL)
	case spec.MemorySize <= 0 || spec.MemorySize%(1<<20) != 0:
		return nil, fmt.Errorf("firecracker needs memory in whole MiB, not %d bytes: %w", spec.MemorySize, syscall.EINVAL)
	}
	readWrite := map[string]string{diskFile: spec.Disk}
	if spec.Sink != nil {
		// Whatever it holds would pass for this machine's memory.
		if err := spec.Sink.Reset(); err != nil {
			return nil, err
		}
		readWrite[sinkFile] = spec.Sink.Path()
	}
	running, err := b.launch(launch.Spec{
		Binary:    b.binary,
		Args:      []string{"--api-sock", apiSocket, "--level", "Warn"},
		Dir:       spec.Dir,
		ReadOnly:  readOnly,
		ReadWrite: readWrite,
		KVM:       true,
		CPUs:      spec.CPUs,
		Memory:    spec.MemorySize,
		Prefetch:  launch.NewPrefetch(spec.Memory, spec.Prefetch),
	})
	if err != nil {
		return nil, err
	}
	m := &machine{process: running, spec: spec}
	for _, r := range requests {
		if err := m.call(ctx, r); err != nil {
			m.Kill()
			return nil, err
		}
	}
	m.regions = locate(m.Pid(), spec)
	return m, nil
}
