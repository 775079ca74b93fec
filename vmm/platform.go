package vmm

import (
	"fmt"
	"syscall"
)

// Restores returns nil if p can restore a capture made on from, and else a
// sentence that says what differs.
func (p Platform) Restores(from Platform) error {
	var was, is string
	switch {
	case p.VMM != from.VMM:
		was, is = from.VMM, p.VMM
	case p.Version != from.Version:
		was, is = from.VMM+" "+from.Version, p.VMM+" "+p.Version
	case p.Accel != from.Accel:
		was, is = "the accelerator "+from.Accel, p.Accel
	case p.Layout != from.Layout:
		was, is = fmt.Sprint("device layout ", from.Layout), fmt.Sprint("layout ", p.Layout)
	case p.CPU != from.CPU:
		was, is = "the CPU "+from.CPU, p.CPU
	default:
		return nil
	}
	return fmt.Errorf("the memory was captured with %s, and this host has %s: %w", was, is, syscall.ENOTSUP)
}
