package backend

import (
	"fmt"
	"slices"
	"strings"

	"harness/vmm"

	// Each of these registers a vmm.Driver. No other file names a back end.
	_ "harness/vmm/container"
	_ "harness/vmm/firecracker"
	_ "harness/vmm/gvisor"
	_ "harness/vmm/qemu"
)

// Names lists the back ends, the best first.
func Names() (names []string) {
	for _, d := range vmm.Drivers() {
		names = append(names, d.Name)
	}
	return names
}

// Choices is Names for a sentence.
func Choices() string {
	names := Names()
	last := len(names) - 1
	return fmt.Sprintf("%s or %s", strings.Join(names[:last], ", "), names[last])
}

// SharesKernel reports whether a name asks for less isolation than a VM's.
func SharesKernel(name string) bool {
	d, _ := vmm.Lookup(name)
	return d.SharesKernel
}

// IsSetting reports whether a key of config.toml is a back end's.
func IsSetting(key string) bool {
	return key != "" && slices.ContainsFunc(vmm.Drivers(), func(d vmm.Driver) bool {
		return key == d.Setting || d.Release != nil && key == d.Release.Setting
	})
}

// A kind is one mode of one back end.
type kind struct{ name, accel string }

func (k kind) driver() vmm.Driver {
	d, _ := vmm.Lookup(k.name)
	return d
}

func (k kind) mode() vmm.Mode {
	modes := k.driver().Modes
	return modes[slices.IndexFunc(modes, func(m vmm.Mode) bool { return m.Accel == k.accel })]
}

func (k kind) String() string { return k.mode().Title }

// kinds are those that may be chosen without being named, in order of preference.
func kinds() []kind {
	return kindsOf(slices.DeleteFunc(vmm.Drivers(), func(d vmm.Driver) bool { return d.ByName })...)
}

func kindsOf(drivers ...vmm.Driver) (all []kind) {
	for _, d := range drivers {
		for _, mode := range d.Modes {
			all = append(all, kind{d.Name, mode.Accel})
		}
	}
	slices.SortStableFunc(all, func(a, b kind) int { return a.mode().Rank - b.mode().Rank })
	return all
}
