package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/image"
	"harness/vmm"
)

// A host is what a choice depends on.
type host interface {
	openKVM() error
	assistsVirtualization() bool
	busy() bool
	open(ctx context.Context, k kind, binary string) (vmm.Backend, error)
	// boot waits for a new guest's init to answer. Past the limit, its error
	// is context.DeadlineExceeded.
	boot(ctx context.Context, b vmm.Backend, limit time.Duration) error
}

const trialMemory = 256 << 20

type realHost struct {
	home  string
	cache image.Cache
}

func (realHost) openKVM() error {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return fs.Errorf(syscall.EACCES, "this user may not open /dev/kvm; join the group that owns it")
	case err != nil:
		return fs.Errorf(syscall.ENODEV, "this host has no KVM (%w)", err)
	}
	return device.Close()
}

func (realHost) assistsVirtualization() bool {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] == "flags" {
			return slices.Contains(words, "vmx") || slices.Contains(words, "svm")
		}
	}
	return true // unknown, so be patient
}

// busy reports whether more wanted to run in the last minute than could, apart
// from the trial guest.
func (realHost) busy() bool {
	loads, _ := os.ReadFile("/proc/loadavg")
	var load float64
	_, err := fmt.Sscan(string(loads), &load)
	return err != nil || load-1 > float64(runtime.NumCPU())
}

func (realHost) open(ctx context.Context, k kind, binary string) (vmm.Backend, error) {
	return k.driver().Open(ctx, binary, k.accel)
}

func (h realHost) boot(ctx context.Context, b vmm.Backend, limit time.Duration) error {
	if err := os.MkdirAll(h.home, 0o700); err != nil {
		return fmt.Errorf("%w: %w", errUntried, err)
	}
	dir, err := os.MkdirTemp(h.home, "trial-")
	if err != nil {
		return fmt.Errorf("%w: %w", errUntried, err)
	}
	defer os.RemoveAll(dir)
	spec, kernel, err := h.trialMachine(ctx, dir)
	if err != nil {
		return fmt.Errorf("%w: %w", errUntried, err)
	}

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	machine, err := b.Boot(ctx, spec, kernel)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	defer machine.Kill()
	go func() {
		<-machine.Done()
		cancel()
	}()
	client, err := guest.Connect(ctx, machine.Dial)
	if err == nil {
		client.Close()
		return nil
	}
	select {
	case <-machine.Done():
		return cmp.Or(machine.Err(), err)
	default:
		return cmp.Or(ctx.Err(), err)
	}
}

// trialMachine makes the files of the smallest machine in dir.
func (h realHost) trialMachine(ctx context.Context, dir string) (vmm.Spec, vmm.Kernel, error) {
	spec := vmm.Spec{
		Dir:        filepath.Join(dir, "vmm"),
		CPUs:       1,
		MemorySize: trialMemory,
		Memory:     filepath.Join(dir, "memory"),
		Disk:       filepath.Join(dir, "disk"),
	}
	kernel, err := h.cache.Kernel(ctx)
	if err != nil {
		return spec, vmm.Kernel{}, err
	}
	busybox, err := h.cache.Image(ctx, "busybox")
	if err != nil {
		return spec, vmm.Kernel{}, err
	}
	return spec, vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd}, errors.Join(
		h.cache.WriteDisk(ctx, busybox, busybox.MinDisk, spec.Disk),
		os.Mkdir(spec.Dir, 0o700),
		os.WriteFile(spec.Memory, nil, 0o600),
		os.Truncate(spec.Memory, trialMemory),
	)
}
