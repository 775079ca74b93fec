// Package backend chooses among the registered back ends: the best that works
// on this host, or the one that can restore a capture. A /dev/kvm that opens may
// still boot no kernel, so KVM counts only after a trial: a boot, a capture and a
// restore, whose verdict is remembered. Asking for a back end by name gives that
// one or an error, never another.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/vmm"
)

// Options configure a Chooser.
type Options struct {
	Home     string // holds installed binaries and trial machines
	Cache    image.Cache
	Settings map[string]string // from config.toml, those for which IsSetting holds
	Log      *slog.Logger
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
	trying chan struct{} // held during a trial, so that trials don't slow each other

	providing sync.Mutex // held while a release is downloaded on demand

	opening sync.Mutex
	opened  map[string]vmm.Backend // by candidate.key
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
	candidates, err := kindsNamed(name)
	if err != nil {
		return nil, err
	}
	var reasons error
	for _, k := range candidates {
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
		if len(candidates) > 1 {
			err = fmt.Errorf("%v: %w", k, err)
		}
		if reasons != nil {
			err = fmt.Errorf("%w; %w", reasons, err)
		}
		reasons = err
	}
	if name == "" {
		return nil, fs.Errorf(syscall.ENOTSUP, "no back end works here: %w", reasons)
	}
	return nil, fs.Errorf(syscall.ENOTSUP, "back end %s does not work here: %w", candidates[0].name, reasons)
}

func kindsNamed(name string) ([]kind, error) {
	d, known := vmm.Lookup(name)
	switch {
	case name == "":
		return kinds(), nil
	case known:
		return kindsOf(d), nil
	case name == "tee": // other products' clients ask for it
		return nil, fs.Errorf(syscall.ENOTSUP, "the back end tee needs hardware for confidential VMs (AMD SEV-SNP or Intel TDX), "+
			"which no supported host has; use %s", Choices())
	}
	return nil, fs.Errorf(syscall.EINVAL, "there is no back end %q; use %s", name, Choices())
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
	return nil, fs.Errorf(syscall.ENOTSUP, "memory captured by %s can't be restored here: %w", from.Describe(), err)
}

// Trials reports on every kind of VM, in order of preference. With
// again, remembered verdicts are replaced by new ones.
func (c *Chooser) Trials(ctx context.Context, again bool) []Trial {
	return c.trials(ctx, kinds(), again)
}

// TrialsOnKVM is Trials without the kinds that are used untried.
func (c *Chooser) TrialsOnKVM(ctx context.Context, again bool) []Trial {
	return c.trials(ctx, slices.DeleteFunc(kinds(), func(k kind) bool { return k.accel != vmm.KVM }), again)
}

func (c *Chooser) trials(ctx context.Context, kinds []kind, again bool) []Trial {
	var trials []Trial
	for _, k := range kinds {
		found, err := c.find(ctx, k)
		if err == nil {
			err = c.try(ctx, found, again)
		}
		trials = append(trials, Trial{Name: k.name, Accel: k.accel, Err: err})
	}
	return trials
}

// TryOnce boots a guest on a back end that Trials leaves out, and returns the
// version of what ran it.
func (c *Chooser) TryOnce(ctx context.Context, name string) (version string, err error) {
	opened, err := c.Backend(ctx, name)
	if err != nil {
		return "", err
	}
	return opened.Platform().Version, c.host.try(ctx, opened, time.Minute)
}

// usable gives only KVM a trial. Nothing is tried after any other kind, and a
// real boot fails with the same words.
func (c *Chooser) usable(ctx context.Context, found candidate) error {
	if found.accel != vmm.KVM {
		return nil
	}
	return c.try(ctx, found, false)
}

// Programs returns the settings with which a daemon in another home runs the same programs as this one.
func (c *Chooser) Programs(ctx context.Context) map[string]string {
	settings := map[string]string{}
	for _, d := range vmm.Drivers() {
		program := c.configured(d)
		if found, err := c.find(ctx, kindsOf(d)[0]); err == nil {
			program = found.binary
		}
		if program != "" {
			settings[d.Setting] = program
		}
	}
	return settings
}

// Title names a back end's mode for a table, as in "QEMU on KVM".
func Title(b vmm.Backend) string {
	return strings.TrimPrefix(kind{b.Platform().VMM, b.Platform().Accel}.String(), "a ")
}
