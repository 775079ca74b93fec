package mountd

import (
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

// Keys describes those that create and set take, for a command line's options and help.
func Keys() []wire.Key { return ops.Keys() }

// RootVerbs names the commands that the root's ctl takes, and a sandbox's does not.
func RootVerbs() []string { return ctl.RootOnly() }

// ParseSize reads a size as the keys memory and disk do.
func ParseSize(text string) (int64, error) { return ops.ParseSize(text) }
