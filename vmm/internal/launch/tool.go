package launch

import (
	"context"
	"errors"
	"os/exec"
)

// Wait is for a program that ends by itself. It returns the exit status, or an
// error if the program was killed, as it is when ctx ends.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
	case <-ctx.Done():
		// It may be in a write that waits for space, which its caller must end.
		go p.Kill()
		return 0, ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](p.status); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	if p.status != nil {
		return 0, p.err
	}
	return 0, nil
}

// CgroupParent is the cgroup under which machines get theirs, or "" if none is ours to divide.
func CgroupParent() string { return cgroupParent() }

// A Tail keeps the end of what a process prints.
type Tail struct{ tail }

// LastWords is a clause, on one line, to end a sentence with.
func (t *Tail) LastWords() string { return t.lastWords() }

// LastWords is that clause for this program.
func (p *Process) LastWords() string { return p.output.lastWords() }
