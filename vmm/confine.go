package vmm

import (
	"harness/vmm/internal/keeper"
	"harness/vmm/internal/launch"
)

// RunLauncher must be the first call in main and in TestMain. A VMM is started
// by running this program again; in that process RunLauncher confines itself
// and becomes the VMM, or a container's keeper. In any other it returns at once.
func RunLauncher() {
	launch.Run()
	keeper.Run()
}

// Confinement says in a sentence how this host confines a VMM.
func Confinement() string { return launch.Describe() }
