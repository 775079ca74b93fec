package job

import (
	"cmp"
	"slices"
	"time"

	"harness/guest"
)

// Defaults are what a sandbox gives the jobs that do not say otherwise.
type Defaults struct {
	Env     []string
	User    string
	Dir     string
	Timeout time.Duration // not for a job on a terminal
}

func (d Defaults) fill(command *guest.Command) {
	command.Env, command.Dir = slices.Concat(d.Env, command.Env), cmp.Or(command.Dir, d.Dir)
	command.User = cmp.Or(command.User, d.User)
	if command.Terminal == nil {
		command.Timeout = cmp.Or(command.Timeout, d.Timeout)
	}
}
