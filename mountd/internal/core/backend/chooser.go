// Package backend chooses the VMM that runs a machine: Firecracker, else QEMU
// on KVM, else QEMU emulated. A /dev/kvm that opens may still boot no kernel,
// so KVM counts only after a trial boot, whose verdict is remembered. Asking
// for a VMM by name gives that one or an error, never another.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/vmm"
)

// Options configure a Chooser.
type Options struct {
	Home              string // holds installed binaries and trial machines
	Cache             image.Cache
	Firecracker, QEMU string // configured binaries, or ""
	ContainerRuntime  string // likewise
	ReleaseURL        string // where Firecracker's releases lie; "" is the official place
	Log               *slog.Logger
}

// A Trial tells whether one way to run machines works here.
type Trial struct {
	Name, Accel string
	Err         error
}

// A Chooser may be used concurrently.
type Chooser struct {
	opts   Options
	host   host
	trying chan struct{} // held during a trial boot, so that trials don't slow each other

	mu     sync.Mutex
	opened map[string]vmm.Backend // by candidate.key
}

// A kind is one way to run machines.
type kind struct{ name, accel string }

// kinds are in order of preference.
func kinds() []kind {
	return []kind{{"firecracker", "kvm"}, {"qemu", "kvm"}, {"qemu", "tcg"}}
}

func (k kind) String() string {
	switch {
	case k.name == "firecracker":
		return "Firecracker"
	case k.accel == "kvm":
		return "QEMU on KVM"
	}
	return "emulated QEMU"
}

// New returns a Chooser. Nothing is probed until it is asked.
func New(opts Options) *Chooser {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.Cache.Dir == "" {
		// Without a cache folder there is no kernel, and so no verdict to keep.
		opts.Cache.Dir, _ = image.DefaultDir()
	}
	return &Chooser{
		opts:   opts,
		host:   realHost{home: opts.Home, cache: opts.Cache},
		trying: make(chan struct{}, 1),
		opened: map[string]vmm.Backend{},
	}
}

// Backend returns the best working back end with that name; "" is any.
func (c *Chooser) Backend(ctx context.Context, name string) (vmm.Backend, error) {
	if SharesKernel(name) {
		return c.container(ctx)
	} else if name == "tee" {
		return nil, errNoTEE()
	}
	var reasons error
	for _, k := range kinds() {
		if name != "" && name != k.name {
			continue
		}
		found, err := c.find(ctx, k)
		if err == nil {
			err = c.usable(ctx, found)
		}
		if err == nil {
			return found.backend, nil
		}
		// Falling back for a reason that says nothing about the host would
		// leave a sandbox on a slower VMM for good.
		if ctx.Err() != nil || errors.Is(err, errUntried) {
			return nil, cmp.Or(ctx.Err(), err)
		}
		if err = fmt.Errorf("%v: %w", k, err); reasons != nil {
			err = fmt.Errorf("%w; %w", reasons, err)
		}
		reasons = err
	}
	switch {
	case reasons == nil:
		return nil, fs.Errorf(syscall.EINVAL, "there is no back end %q; use firecracker, qemu or container", name)
	case name == "":
		return nil, fs.Errorf(syscall.ENOTSUP, "no back end works here: %w", reasons)
	}
	return nil, fs.Errorf(syscall.ENOTSUP, "back end %s does not work here: %w", name, reasons)
}

// For returns a back end that can restore a capture made on that platform.
func (c *Chooser) For(ctx context.Context, from vmm.Platform) (vmm.Backend, error) {
	found, err := c.match(ctx, from)
	if err == nil {
		err = c.usable(ctx, found)
	}
	switch {
	case err == nil:
		return found.backend, nil
	case ctx.Err() != nil || errors.Is(err, errUntried):
		return nil, cmp.Or(ctx.Err(), err)
	}
	return nil, fs.Errorf(syscall.ENOTSUP, "memory captured by %s %s (%s) can't be restored here: %w", from.VMM, from.Version, from.Accel, err)
}

// Trials reports on every way to run machines, in order of preference. With
// again, remembered verdicts are replaced by new ones.
func (c *Chooser) Trials(ctx context.Context, again bool) []Trial {
	var trials []Trial
	for _, k := range kinds() {
		found, err := c.find(ctx, k)
		if err == nil {
			err = c.try(ctx, found, again)
		}
		trials = append(trials, Trial{Name: k.name, Accel: k.accel, Err: err})
	}
	return trials
}

// usable spares emulation its trial: nothing comes after it, and a real boot
// fails with the same words.
func (c *Chooser) usable(ctx context.Context, found candidate) error {
	if found.accel == "tcg" {
		return nil
	}
	return c.try(ctx, found, false)
}
