package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/vmm"
)

// A host is what a choice depends on.
type host interface {
	openKVM() error
	assistsVirtualization() bool
	busy() bool
	mayMount() bool
	open(ctx context.Context, k kind, binary string) (vmm.Backend, error)
	// try boots, captures and restores a guest. For one that stays silent, its
	// error is context.DeadlineExceeded. After the boot it is a lateError too.
	try(ctx context.Context, b vmm.Backend, bootLimit time.Duration) error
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

func (realHost) mayMount() bool { return os.Geteuid() == 0 }

func (realHost) open(ctx context.Context, k kind, binary string) (vmm.Backend, error) {
	return k.driver().Open(ctx, binary, k.accel)
}

func (h realHost) try(ctx context.Context, b vmm.Backend, bootLimit time.Duration) error {
	s, err := newSpecimen(ctx, h.cache, h.home, trialMemory)
	if err != nil {
		return fmt.Errorf("%w: %w", errUntried, err)
	}
	defer s.remove()
	return s.try(ctx, b, bootLimit)
}
