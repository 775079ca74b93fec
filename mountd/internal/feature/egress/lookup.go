package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// A lookupCache spares a guest's connection the lookup that its query just
// made. The policy judges its answers like any others.
type lookupCache struct {
	mu      sync.Mutex
	answers map[string]lookupAnswer
}

type lookupAnswer struct {
	addrs   []netip.Addr
	err     error
	expires time.Time
}

func (c *lookupCache) get(name string) (lookupAnswer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.answers[name]
	return answer, time.Now().Before(answer.expires)
}

func (c *lookupCache) put(name string, answer lookupAnswer) {
	const capacity, lifetime = 256, 15 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil || len(c.answers) >= capacity {
		c.answers = map[string]lookupAnswer{}
	}
	answer.expires = time.Now().Add(lifetime)
	c.answers[name] = answer
}

// lookup returns a few of the addresses of name, IPv4 first. The caller has
// asked checkLookup.
func (n *Network) lookup(ctx context.Context, name string, proxied bool) ([]netip.Addr, error) {
	const perFamily = 4
	if answer, ok := n.lookups.get(name); ok && (proxied || answer.err == nil) {
		return answer.addrs, answer.err
	}
	timeout := lookupTimeout
	if proxied {
		timeout = proxiedLookupTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := n.gateway.config.Resolver.LookupNetIP(limited, "ip", rooted(name))
	var v4, v6 []netip.Addr
	for _, addr := range found {
		if addr = addr.Unmap().WithZone(""); addr.Is4() {
			v4 = append(v4, addr)
		} else if addr.Is6() {
			v6 = append(v6, addr)
		}
	}
	addrs := slices.Concat(v4[:min(len(v4), perFamily)], v6[:min(len(v6), perFamily)])
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	if ctx.Err() == nil {
		n.lookups.put(name, lookupAnswer{addrs: addrs, err: err})
	}
	return addrs, err
}

// rooted keeps the host's search domains from making another name of one that
// has a domain already.
func rooted(name string) string {
	if strings.Contains(name, ".") {
		return name + "."
	}
	return name
}

func notFound(err error) bool {
	var dnsErr *net.DNSError
	return errors.As(err, &dnsErr) && dnsErr.IsNotFound
}
