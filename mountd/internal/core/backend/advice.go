package backend

import (
	"fmt"
	"os"
	"path/filepath"

	"harness/vmm"
)

// Advice is for the user of a back end that harness chose. It is "" unless that one emulates.
func (c *Chooser) Advice(chosen vmm.Platform) string {
	for _, d := range vmm.Drivers() {
		if chosen.Accel != vmm.Emulated || !d.BeatsEmulation {
			continue
		}
		needs := ""
		if d.MountsDisk && !c.host.mayMount() {
			needs = ", if the daemon runs as root"
		}
		return fmt.Sprintf("without KVM, guests are emulated, which is slow and no security boundary; backend=%s is faster, and keeps hostile code in%s; "+
			"to make it the default, put backend = %[1]q in %[3]s", d.Name, needs, filepath.Join(c.opts.Home, "config.toml"))
	}
	return ""
}

// FirstAdvice is Advice, but only the first time that a home would get some.
func (c *Chooser) FirstAdvice(chosen vmm.Platform) string {
	advice := c.Advice(chosen)
	if advice == "" {
		return ""
	}
	given, err := os.OpenFile(filepath.Join(c.opts.Home, "advised"), os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return ""
	}
	_ = given.Close()
	c.opts.Log.Warn(advice) // a write to ctl has no answer that could carry it
	return advice
}
