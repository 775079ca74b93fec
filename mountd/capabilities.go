package mountd

import (
	"harness/mountd/internal/capability"
	"harness/mountd/internal/feature/desktop"
)

// capabilities returns what a new sandbox may ask for.
func (d *daemon) capabilities() []capability.Capability {
	return append(capability.Basic(), desktop.Capability())
}
