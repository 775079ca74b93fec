// Package checkup is harness doctor --full. It runs a daemon of its own in a
// temporary home, drives each usable back end through that daemon's mount, and
// writes a report that names no user, host or private path.
package checkup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"harness/mountd/image"
	"harness/mountd/internal/core/backend"
	"harness/vmm"
)

// stepLimit is far above what any step takes, even in an emulated host.
const stepLimit = 10 * time.Minute

// Options say what is checked, and who is told.
type Options struct {
	Version    string
	Home       string // the user's; the temporary one is made in it, to share its filesystem and its mount rules
	MountPoint string // where the user's daemon mounts, or would
	Preferred  string // the back end that config.toml asks for
	AllowOther bool
	Again      bool // repeat the trials
	Cache      image.Cache
	Chooser    *backend.Chooser
	Report     io.Writer
}

type checkup struct {
	Options
	report
	failed   []string // the steps
	emulated bool     // some guest was
	rows     []row
}

// Run fails, and names the steps, if any did. It leaves no file, mount or process behind.
func Run(ctx context.Context, options Options) error {
	c := &checkup{Options: options, report: report{options.Report, newCensor(options)}}
	host := readFacts(c.Home)
	c.line("version", c.Version)
	host.print(c.report)
	c.line("confinement", vmm.Confinement())
	c.check(ctx)
	if ctx.Err() != nil {
		return cmp.Or(c.failure(), ctx.Err())
	}
	c.table(c.rows)
	for _, warning := range host.warnings(readLoad(), c.emulated) {
		c.line("note", warning)
	}
	return c.failure()
}

func (c *checkup) failure() error {
	if c.failed == nil {
		return nil
	}
	return fmt.Errorf("these steps failed: %s", strings.Join(c.failed, "; "))
}

func (c *checkup) check(ctx context.Context) {
	if !c.step(ctx, "guest", "kernel and image", c.prepareGuest) {
		return
	}
	backends := c.usableBackends(ctx)
	var d *daemon
	mounted := c.step(ctx, "mount", "", func(ctx context.Context) (err error) {
		d, err = startDaemon(ctx, c.Options)
		return err
	})
	if !mounted {
		return
	}
	defer c.step(context.WithoutCancel(ctx), "clean-up", "", func(context.Context) error { return d.close() })
	c.line("mount", "works, "+d.place)
	for _, b := range backends {
		c.prove(ctx, d, b)
	}
}

func (c *checkup) prepareGuest(ctx context.Context) error {
	kernel, err := c.Cache.Kernel(ctx)
	if err != nil {
		return err
	}
	c.line("guest kernel", kernel.Version)
	_, err = c.Cache.Image(ctx, guestImage)
	return err
}

// usableBackends returns what each back end's name gives on this host, and reports why the rest are not there.
func (c *checkup) usableBackends(ctx context.Context) (usable []vmm.Backend) {
	for _, trial := range c.Chooser.TrialsOnKVM(ctx, c.Again) {
		if trial.Err != nil && ctx.Err() == nil {
			c.line(trial.Name+" on "+trial.Accel, "unusable: "+c.censor(trial.Err.Error()))
		}
	}
	for _, driver := range vmm.Drivers() {
		b, err := c.Chooser.Backend(ctx, driver.Name)
		if err == nil && driver.ByName {
			_, err = c.Chooser.TryOnce(ctx, driver.Name)
		}
		if err == nil {
			usable = append(usable, b)
		} else if driver.ByName && ctx.Err() == nil {
			c.line(driver.Name, "unusable: "+c.censor(err.Error()))
		}
	}
	c.step(ctx, "backend", "", func(ctx context.Context) error {
		b, err := c.Chooser.Backend(ctx, c.Preferred)
		if err == nil {
			c.line("backend", backend.Title(b)+" is what a new sandbox gets")
		}
		return err
	})
	return usable
}

// step reports whether run succeeded, and else says why it did not.
func (c *checkup) step(ctx context.Context, subject, name string, run func(context.Context) error) bool {
	if ctx.Err() != nil {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	err := run(limited)
	if err == nil || ctx.Err() != nil {
		return err == nil
	}
	if limited.Err() != nil {
		err = fmt.Errorf("it took over %v", stepLimit)
	}
	verdict, step := "FAILS", subject
	if name != "" {
		verdict, step = "FAILS at "+name, subject+": "+name
	}
	c.line(subject, verdict+": "+c.censor(err.Error()))
	c.failed = append(c.failed, step)
	return false
}
