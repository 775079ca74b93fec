package job

import (
	"cmp"
	"path"
	"slices"
	"strings"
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
	command.Env, command.Dir = slices.Concat(d.Env, command.Env), d.resolve(command.Dir)
	command.User = cmp.Or(command.User, d.User)
	if command.Terminal == nil {
		command.Timeout = cmp.Or(command.Timeout, d.Timeout)
	}
}

// resolve starts a relative folder where jobs start. What stays relative, init starts at the user's home.
func (d Defaults) resolve(dir string) string {
	switch {
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		return "." + dir[1:]
	case path.IsAbs(dir):
		return dir
	}
	return path.Join(d.Dir, dir)
}
