package ops

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func forkRows() []Operation {
	return []Operation{row(Fork{}, Writing), row(ForkMany{}, Writing), row(Map{}, Writing), row(Bisect{}, Writing)}
}

// Fork makes a running copy of a sandbox, as it is now or was at a commit.
type Fork struct {
	On
	wire.Fork
}

func (r Fork) run(c *call) (wire.Sandbox, error) {
	name := cmp.Or(r.Name, generateName())
	options, err := c.forkOptions(r.Fork)
	if err = cmp.Or(err, c.caller.checkNewName(name)); err != nil {
		return wire.Sandbox{}, err
	}
	forks, err := c.fork([]string{name}, options)
	if len(forks) == 0 {
		return wire.Sandbox{}, err
	}
	if err == nil {
		c.awaitServer(forks[0], 0)
	}
	return c.withNotes(c.describeMade(forks[0], err))
}

// forkOptions checks all of a body but its name.
func (c *call) forkOptions(body wire.Fork) (options sandbox.ForkOptions, err error) {
	options = sandbox.ForkOptions{NoHistory: body.NoHistory, Settings: func(settings *sandbox.Settings) error {
		c.inherit(settings)
		d := &draft{Order: sandbox.Order{Settings: *settings}}
		err := c.applyKeys(d, body.Keys)
		*settings = d.Settings
		return err
	}}
	options.Ref, err = c.checkRef(body.Ref)
	return options, cmp.Or(err, c.checkForkKeys(body.Keys))
}

func (c *call) checkForkKeys(keys wire.Keys) error {
	if len(keys) > 0 && c.caller.IsGuest() {
		return fs.Errorf(syscall.EPERM, "a guest may not change settings, so its fork takes no keys")
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(wire.ForkKeys(), name) {
			return fs.Errorf(syscall.EINVAL, "unknown key %.40q; of the keys of set, a fork takes %s", name, strings.Join(wire.ForkKeys(), ", "))
		}
	}
	if err := c.checkKeys(keys, bySet); err != nil {
		return err
	}
	return c.applyKeys(&draft{}, keys)
}

// fork is ForkMany of the core, within a guest's quotas.
func (c *call) fork(names []string, options sandbox.ForkOptions) ([]*sandbox.Sandbox, error) {
	if !c.caller.IsGuest() {
		return c.sandbox.ForkMany(c.ctx, names, options)
	}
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
	if options.ForkedBy, err = c.guestForks.reserve(c.host, guest, names, c.limits.GuestForks); err != nil {
		return nil, err
	}
	defer c.guestForks.release(names)
	forks, err := c.sandbox.ForkMany(c.ctx, names, options)
	if errors.Is(err, syscall.EEXIST) {
		err = errNameTaken(spanOf(names))
	}
	return forks, err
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

// reserve returns the ForkedBy of new forks. All that descend from one guest
// share its quota, or each fork would bring a fresh one.
func (p *pendingForks) reserve(host *sandbox.Host, guest *sandbox.Sandbox, names []string, quota int) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names[:min(len(names), quota)] { // any more are refused below
		if _, err := host.Get(name); err == nil || p.family[name] != "" || name == self {
			return nil, errNameTaken(name)
		}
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
	if members+len(names) > quota {
		return nil, fs.Errorf(syscall.EDQUOT, "a guest and its forks may make %d forks between them; remove one, or raise limits.guest_forks in config.toml", quota)
	}
	if p.family == nil {
		p.family = map[string]string{}
	}
	for _, name := range names {
		p.family[name] = first
	}
	// The first names the family. The rest matter only while they live.
	return slices.DeleteFunc(chain, func(id string) bool { return id != first && !living[id] }), nil
}

func (p *pendingForks) release(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		delete(p.family, name)
	}
}
