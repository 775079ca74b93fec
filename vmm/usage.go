package vmm

import "harness/vmm/internal/launch"

// A Usage is what a machine takes of its host, by the host's own account.
type Usage = launch.Usage

// A Meter is a Machine that can be measured, as every real one can.
type Meter interface {
	// Usage may be called at any time, and asks nothing of the guest. It fails once the machine has ended.
	Usage() (Usage, error)
}
