package mountd

import "harness/mountd/internal/capability"

// capabilities returns what a new sandbox may ask for.
func (d *daemon) capabilities() []capability.Capability {
	return capability.Basic()
}
