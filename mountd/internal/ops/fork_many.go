package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// ForkMany makes numbered forks from one capture: all of them, or none.
type ForkMany struct {
	On
	wire.ForkMany
}

func (r ForkMany) run(c *call) ([]wire.Sandbox, error) {
	names, err := c.numberedNames(cmp.Or(r.Prefix, generatePrefix("box")), r.Count)
	if err != nil {
		return nil, err
	}
	options, err := c.forkOptions(wire.Fork{Ref: r.Ref, NoHistory: r.NoHistory, Keys: r.Keys})
	if err != nil {
		return nil, err
	}
	options.Called = spanOf(names)
	forks, err := c.forkAndTell(names, options)
	if err != nil {
		return nil, err
	}
	var group sync.WaitGroup
	described := make([]wire.Sandbox, len(forks))
	for i, fork := range forks {
		group.Go(func() {
			in := c.in(c.ctx, fork)
			in.awaitServer(fork, 0)
			described[i], _ = in.withNotes(in.describeSandbox(fork), nil)
		})
	}
	group.Wait()
	return described, nil
}

func generatePrefix(start string) string { return start + "-" + strings.ToLower(rand.Text()[:6]) }

// numberedNames returns PREFIX-1 and those after it, if the caller may make them all.
func (c *call) numberedNames(prefix string, count int) (names []string, err error) {
	if count < 1 || count > wire.MaxCount {
		return nil, fs.Errorf(syscall.EINVAL, "the count is %d, and must be from 1 to %d", count, wire.MaxCount)
	}
	for i := 1; i <= count && err == nil; i++ {
		name := fmt.Sprint(prefix, "-", i)
		names, err = append(names, name), sandbox.CheckName(name)
		if refusal := c.caller.checkNewName(name); err == nil && refusal != nil {
			err = fmt.Errorf("%s can't be made: %w", name, refusal)
		}
	}
	return names, err
}

func spanOf(names []string) string {
	return names[0] + when(len(names) > 1, " to "+names[len(names)-1])
}

// forkAndTell begins each fork's audit trail, as Do does for a request that makes one sandbox.
func (c *call) forkAndTell(names []string, options sandbox.ForkOptions) ([]*sandbox.Sandbox, error) {
	forks, err := c.fork(names, options)
	for _, fork := range forks {
		fork.Tell(sandbox.Happening{Who: c.who(c.caller), Action: "fork", Err: err,
			Facts: sandbox.Facts{"id": fork.ID(), "name": fork.Name(), "source": c.sandbox.Name(), "head": idText(fork.Info().Head)}})
	}
	return forks, err
}

// in returns the call as one about another sandbox, which may run beside it.
func (c *call) in(ctx context.Context, s *sandbox.Sandbox) *call {
	return &call{Service: c.Service, ctx: ctx, caller: c.caller, sandbox: s}
}
