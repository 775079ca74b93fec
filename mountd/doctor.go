package mountd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime/debug"

	"harness/mountd/internal/checkup"
	"harness/vmm"
)

// Doctor reports what works on this host, which back end it will use and why,
// and how to mend the rest. It fails if sandboxes cannot run. With again, it
// repeats the trials whose verdicts it remembers.
func Doctor(ctx context.Context, home Home, again bool, report, progress io.Writer) error {
	healthy := true
	check := func(what, fine string, err error) {
		if err != nil {
			healthy, fine = false, "FAILS: "+err.Error()
		}
		fmt.Fprintf(report, "%-18s %s\n", what, fine)
	}
	check("version", Version(), nil)
	check("home", home.Dir, os.MkdirAll(home.Dir, 0o700))
	check("fuse", "works", checkFUSE())
	cache, err := imageCache(progress)
	if err != nil {
		return err
	}
	kernel, err := cache.Kernel(ctx)
	check("kernel", kernel.Version, err)
	chooser := home.backends(cache, slog.New(slog.DiscardHandler))
	for _, trial := range chooser.Trials(ctx, again) {
		verdict := "boots, captures and restores"
		if trial.Err != nil {
			verdict = "unusable: " + trial.Err.Error()
		}
		check(trial.Name+" on "+trial.Accel, verdict, nil)
	}
	chosen, err := chooser.Backend(ctx, "")
	switch {
	case err != nil:
		check("backend", "", err)
	case chooser.preferred != "":
		check("backend", describePlatform(chosen.Platform())+", as config.toml asks", nil)
	default:
		check("backend", describePlatform(chosen.Platform())+", the first above that works", nil)
	}
	for _, driver := range vmm.Drivers() {
		if !driver.ByName {
			continue
		}
		switch version, err := chooser.TryOnce(ctx, driver.Name); {
		case err != nil:
			check(driver.Name, "unusable: "+err.Error(), nil)
		case driver.SharesKernel:
			check(driver.Name, "starts under "+version+"; it shares the host's kernel, so only backend="+driver.Name+" gives one", nil)
		default:
			check(driver.Name, version+" boots, captures and restores; backend="+driver.Name+" gives one", nil)
		}
	}
	check("confinement", vmm.Confinement(), nil)
	if err == nil && chosen.Platform().Accel == vmm.Emulated {
		check("note", chooser.Advice(chosen.Platform()), nil)
	}
	if !healthy {
		return errors.New("sandboxes cannot run here until what fails above is mended")
	}
	return nil
}

// FullDoctor boots, commits, checks out and forks a guest on each usable back end,
// through a real mount, and times them. Its report is fit to publish.
func FullDoctor(ctx context.Context, home Home, again bool, report, progress io.Writer) error {
	cache, err := imageCache(progress)
	if err != nil {
		return err
	}
	return checkup.Run(ctx, checkup.Options{Version: describeBuild(), Home: home.Dir, MountPoint: home.likelyMountPoint(), Again: again,
		Preferred: home.Config.Backend, AllowOther: home.Config.AllowOther, Cache: cache,
		Chooser: home.backends(cache, slog.New(slog.DiscardHandler)).Chooser, Report: report})
}

// describeBuild adds the commit to the version, if the build recorded it.
func describeBuild() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%s (%.7s)", Version(), setting.Value)
			}
		}
	}
	return Version()
}

func describePlatform(p vmm.Platform) string {
	how := map[string]string{vmm.KVM: " with KVM", vmm.Emulated: ", emulated"}
	return p.VMM + " " + p.Version + how[p.Accel]
}

func checkFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%w; load the fuse module, or give this user or container the device", err)
	}
	_ = device.Close()
	if _, err := exec.LookPath("fusermount3"); err != nil && os.Geteuid() != 0 {
		return errors.New("fusermount3 is missing; install the package fuse3")
	}
	return nil
}
