package sandbox

import "harness/mountd/internal/core/machine"

// Waits tells how much of all saves and restores was the guests' time, and the VMMs'.
func (h *Host) Waits() machine.Waits { return h.machines.Waits() }
