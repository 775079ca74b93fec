package api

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

func createFork(q *request, body wire.Fork) (wire.Sandbox, error) {
	ref, err := q.checkRef(body.Ref)
	if err != nil {
		return wire.Sandbox{}, blame("ref", err)
	}
	fork, err := q.fork(cmp.Or(body.Name, generateName()), ref)
	if err != nil {
		return wire.Sandbox{}, blame("name or ref", err)
	}
	return describeSandbox(fork), nil
}

// fork takes a ref that has been checked.
func (q *request) fork(name, ref string) (*sandbox.Sandbox, error) {
	if err := q.caller.checkNewName(name); err != nil {
		return nil, err
	}
	if q.caller.guest == nil {
		return q.sandbox.Fork(q.context(), name, sandbox.ForkOptions{Ref: ref})
	}
	// Such a fork has one commit more, so a line of them could grow without end.
	if ref == "" && len(q.sandbox.ForkedBy()) > 0 {
		if err := q.checkCommitQuota(); err != nil {
			return nil, err
		}
	}
	makers, err := q.nursery.reserve(q.Host, q.caller.guest, name, q.Limits.GuestForks)
	if err != nil {
		return nil, err
	}
	defer q.nursery.release(name)
	fork, err := q.sandbox.Fork(q.context(), name, sandbox.ForkOptions{Ref: ref, ForkedBy: makers})
	if errors.Is(err, syscall.EEXIST) {
		err = errNameTaken(name)
	}
	return fork, err
}

func errNameTaken(name string) error {
	return fs.Errorf(syscall.EEXIST, "the name %.80q is not available; choose another, or give none", name)
}

// A nursery holds the makers of the forks that guests are waiting for. Such a
// fork runs, and may ask for forks itself, before its makers are on record.
type nursery struct {
	mu     sync.Mutex
	makers map[string][]string // by the fork's name
}

// reserve returns the makers of a new fork. All that descend from one guest
// share its quota, or each fork would bring a fresh one.
func (n *nursery) reserve(host *sandbox.Host, guest *sandbox.Sandbox, name string, quota int) ([]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := host.Get(name); err == nil || n.makers[name] != nil || name == self {
		return nil, errNameTaken(name)
	}
	makers := guest.ForkedBy()
	if len(makers) == 0 {
		makers = slices.Clone(n.makers[guest.Name()])
	}
	makers = append(makers, guest.ID())
	family := 0
	for _, others := range n.makers {
		if others[0] == makers[0] {
			family++
		}
	}
	living := map[string]bool{}
	for _, s := range host.List() {
		living[s.ID()] = true
		if others := s.ForkedBy(); len(others) > 0 && others[0] == makers[0] && n.makers[s.Name()] == nil {
			family++
		}
	}
	if family >= quota {
		return nil, fs.Errorf(syscall.EDQUOT, "a guest and its forks may make %d forks between them; remove one, or raise limits.guest_forks in config.toml", quota)
	}
	// The first names the family. The rest matter only while they live.
	makers = slices.DeleteFunc(slices.Clone(makers), func(id string) bool { return id != makers[0] && !living[id] })
	if n.makers == nil {
		n.makers = map[string][]string{}
	}
	n.makers[name] = makers
	return makers, nil
}

func (n *nursery) release(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.makers, name)
}
