package vmm

import (
	"harness/vmm/internal/launch"
	"harness/vmm/internal/supervisor"
)

// RunLauncher must be called before main or TestMain does anything. A VMM is started
// by running this program again; in that process RunLauncher confines itself
// and becomes the VMM, or a container's supervisor. In any other it returns at once.
func RunLauncher() {
	launch.Run()
	supervisor.Run()
}

// Confinement says in a sentence how this host confines a VMM.
func Confinement() string { return launch.Describe() }
