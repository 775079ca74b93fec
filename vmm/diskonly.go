package vmm

// Container is the Platform.VMM of machines that run on the host's own kernel.
const Container = "container"

// DiskOnly reports that captures hold no memory or device state, so that going
// back to one is a boot. Such a machine may write to its disk until Kill returns.
func (p Platform) DiskOnly() bool { return p.VMM == Container }
