// Package early lets a VMM's launcher and a container's supervisor, which are this
// same program, start without waiting for the packages that only the daemon needs.
// Go initialises those later, as they import far more.
package early

import "harness/vmm"

func init() { vmm.RunLauncher() }
