package vmm

import (
	"cmp"
	"context"
	"slices"
)

// A Driver is all that the daemon knows of a back end. The back end's package
// registers it in an init function.
type Driver struct {
	// Name is what users ask for, and the Platform.VMM of its machines. It is stored.
	Name    string
	Aliases []string
	Modes   []Mode

	// ByName marks a back end that is never chosen as the best that works.
	ByName bool
	// SharesKernel marks one of those that is no security boundary. It can't be
	// the default either, and is only for callers without limits.
	SharesKernel bool
	// BeatsEmulation marks one of those that harness recommends where there is no KVM.
	BeatsEmulation bool
	// MountsDisk marks a Mounter. Its machines may write to their disks until Kill returns.
	MountsDisk bool
	// DiskOnly marks one whose captures hold no memory or device state.
	DiskOnly bool

	// Setting is the key of config.toml that names its program.
	Setting string
	// Program is looked for on PATH if none is configured, and Missing is said if it
	// is not there. With no Program, Open is given the setting as it is, or "".
	Program, Missing string
	// Release is set if the daemon can download the program.
	Release *Release

	// Open checks the program, and returns a back end in the mode of that accelerator.
	Open func(ctx context.Context, program, accel string) (Backend, error)
}

// A Mode is one way in which a back end runs machines.
type Mode struct {
	Accel string // as in Platform. With KVM, it counts only after a trial boot.
	Title string // for messages
	Rank  int    // of the modes that work on a host, the lowest is the default
}

// The accelerators.
const (
	KVM      = "kvm"
	Emulated = "tcg"
	Native   = "none" // no virtual CPU
)

// A Release is the version of a program that the daemon installs.
type Release struct {
	Version string
	// Setting is the key of config.toml that names a mirror.
	Setting string
	// InFolder says that the release is a folder, which has the Driver's Program.
	InFolder bool
	// Fetch leaves the verified release in dir, and returns its path. The mirror may be "".
	Fetch func(ctx context.Context, mirror, dir string) (string, error)
}

// drivers is written only while packages are initialised.
var drivers []Driver

// Register adds a back end. It must be called from an init function.
func Register(d Driver) {
	for _, name := range append([]string{d.Name}, d.Aliases...) {
		if _, taken := Lookup(name); taken {
			panic("two back ends are named " + name)
		}
	}
	drivers = append(drivers, d)
	slices.SortStableFunc(drivers, func(a, b Driver) int { return cmp.Compare(a.Modes[0].Rank, b.Modes[0].Rank) })
}

// Drivers returns the registered back ends, the best first.
func Drivers() []Driver { return slices.Clone(drivers) }

// Lookup finds a back end by its name or an alias.
func Lookup(name string) (Driver, bool) {
	for _, d := range drivers {
		if d.Name == name || slices.Contains(d.Aliases, name) {
			return d, true
		}
	}
	return Driver{}, false
}

// DiskOnly reports that captures hold no memory or device state, so that going
// back to one is a boot.
func (p Platform) DiskOnly() bool {
	d, _ := Lookup(p.VMM)
	return d.DiskOnly
}

// MountsDisk reports that the back end is a Mounter.
func (p Platform) MountsDisk() bool {
	d, _ := Lookup(p.VMM)
	return d.MountsDisk
}
