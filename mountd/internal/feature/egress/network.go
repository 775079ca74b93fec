package egress

import (
	"context"
	"net/netip"
	"sync"
)

// A Network is one sandbox's policy, log and connections. It outlives the
// links that it serves, and holds nothing that needs closing.
type Network struct {
	gateway *Gateway
	secrets func() []Secret
	log     netlog
	lookups lookupCache

	interceptor *interceptor

	mu     sync.Mutex
	policy Policy
	flows  map[*flow]struct{}
}

// Network returns a network under policy. Unless secrets is nil, it is asked
// at each connection and request.
func (g *Gateway) Network(policy Policy, secrets func() []Secret) *Network {
	if secrets == nil || g.config.Certificate == nil {
		secrets = func() []Secret { return nil }
	}
	return &Network{gateway: g, secrets: secrets, interceptor: newInterceptor(), policy: policy, flows: map[*flow]struct{}{}}
}

// Policy returns the policy in force.
func (n *Network) Policy() Policy {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.policy
}

// SetPolicy puts policy in force, and cuts the connections that it forbids.
func (n *Network) SetPolicy(policy Policy) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.policy = policy
	for f := range n.flows {
		if refused, err := f.check(policy); err != nil {
			f.cancel()
			delete(n.flows, f)
			entry := f.entry(refused, err)
			entry.Verdict = "cut"
			n.log.add(entry)
		}
	}
}

// Connections returns how many TCP connections and UDP flows are open.
func (n *Network) Connections() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.flows)
}

// A flow is a TCP connection, or the datagrams between two UDP ports.
type flow struct {
	protocol string
	cancel   context.CancelFunc
	route    route        // changed only by admit
	own      []netip.Addr // the host's, when the flow began
}

// admit makes r the flow's route, if the policy allows. It holds the lock of
// SetPolicy, so no flow slips between an old policy and a new one.
func (n *Network) admit(f *flow, r route) (refused netip.Addr, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f.route = r
	if refused, err = f.check(n.policy); err != nil {
		delete(n.flows, f)
	} else {
		n.flows[f] = struct{}{}
	}
	return refused, err
}

func (n *Network) release(f *flow) {
	f.cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.flows, f)
}

func (f *flow) check(policy Policy) (refused netip.Addr, err error) {
	t := f.route.target
	if t.name != "" && t.name != HostName {
		if err := policy.checkLookup(t.name); err != nil {
			return t.addr, err
		}
	}
	if len(f.route.candidates) == 0 {
		return t.addr, policy.check(t, f.own)
	}
	for _, t.addr = range f.route.candidates {
		if err := policy.check(t, f.own); err != nil {
			return t.addr, err
		}
	}
	return netip.Addr{}, nil
}

func (f *flow) entry(addr netip.Addr, err error) Entry {
	entry := outcome(f.protocol, f.route.target.String(), err)
	if addr.IsValid() && f.route.target.name != "" {
		entry.Address = addr.String()
	}
	if err == nil && f.route.proxy != nil {
		entry.Detail = "through the host's proxy"
	}
	return entry
}
