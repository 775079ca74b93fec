package ops

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func forkRows() []Operation { return []Operation{row(Fork{}, Writing)} }

// Fork makes a running copy of a sandbox, as it is now or was at a commit.
type Fork struct {
	On
	wire.Fork
}

func (r Fork) run(c *call) (wire.Sandbox, error) {
	name := cmp.Or(r.Name, generateName())
	ref, err := c.checkRef(r.Ref)
	if err = cmp.Or(err, c.caller.checkNewName(name)); err != nil {
		return wire.Sandbox{}, err
	}
	options := sandbox.ForkOptions{Ref: ref, NoHistory: r.NoHistory, Settings: c.inherit}
	var fork *sandbox.Sandbox
	if c.caller.IsGuest() {
		fork, err = c.forkForGuest(name, options)
	} else {
		fork, err = c.sandbox.Fork(c.ctx, name, options)
	}
	if err == nil {
		c.awaitServer(fork, 0)
	}
	return c.withNotes(c.describeMade(fork, err))
}

func (c *call) forkForGuest(name string, options sandbox.ForkOptions) (*sandbox.Sandbox, error) {
	// Such a fork has one commit more, so a line of them could grow without end.
	if options.Ref == "" && !options.NoHistory && len(c.sandbox.ForkedBy()) > 0 {
		if err := c.checkCommitQuota(); err != nil {
			return nil, err
		}
	}
	// The core has the last word, but only once it has begun to make the fork.
	if _, _, err := c.resolve(options.Ref); errors.Is(err, syscall.EPERM) {
		return nil, err
	}
	guest, err := c.find(On{Sandbox: self})
	if err != nil {
		return nil, err
	}
	if options.ForkedBy, err = c.guestForks.reserve(c.host, guest, name, c.limits.GuestForks); err != nil {
		return nil, err
	}
	defer c.guestForks.release(name)
	fork, err := c.sandbox.Fork(c.ctx, name, options)
	if errors.Is(err, syscall.EEXIST) {
		err = errNameTaken(name)
	}
	return fork, err
}

func errNameTaken(name string) error {
	return fs.Errorf(syscall.EEXIST, "the name %.80q is not available; choose another, or give none", name)
}

// pendingForks are those that guests are waiting for. They count toward a quota
// before they exist, so that requests at the same moment cannot all pass.
type pendingForks struct {
	mu     sync.Mutex
	family map[string]string // by the fork's name: the ID of the first sandbox in its chain
}

// reserve returns the ForkedBy of a new fork. All that descend from one guest
// share its quota, or each fork would bring a fresh one.
func (p *pendingForks) reserve(host *sandbox.Host, guest *sandbox.Sandbox, name string, quota int) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := host.Get(name); err == nil || p.family[name] != "" || name == self {
		return nil, errNameTaken(name)
	}
	chain := append(guest.ForkedBy(), guest.ID())
	first, members, living := chain[0], 0, map[string]bool{}
	for _, family := range p.family {
		if family == first {
			members++
		}
	}
	for _, s := range host.List() {
		living[s.ID()] = true
		if others := s.ForkedBy(); len(others) > 0 && others[0] == first && p.family[s.Name()] == "" {
			members++
		}
	}
	if members >= quota {
		return nil, fs.Errorf(syscall.EDQUOT, "a guest and its forks may make %d forks between them; remove one, or raise limits.guest_forks in config.toml", quota)
	}
	if p.family == nil {
		p.family = map[string]string{}
	}
	p.family[name] = first
	// The first names the family. The rest matter only while they live.
	return slices.DeleteFunc(chain, func(id string) bool { return id != first && !living[id] }), nil
}

func (p *pendingForks) release(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.family, name)
}
