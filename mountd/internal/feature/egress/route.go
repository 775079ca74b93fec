package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"
)

// A route is a way to a target.
type route struct {
	target target
	proxy  *url.URL
	// candidates are what the host knows of a name that a proxy will resolve.
	// The proxy may pick any, so the policy must allow them all.
	candidates []netip.Addr
}

// connect dials what the guest means by address, and logs the outcome. The
// caller releases the flow in any case.
func (n *Network) connect(ctx context.Context, f *flow, address netip.AddrPort) (net.Conn, error) {
	t, err := n.gateway.target(address)
	f.route.target = t
	var routes []route
	if err == nil {
		routes, err = n.routes(ctx, f.protocol, t)
	}
	if err == nil {
		f.own, err = n.gateway.config.OwnAddrs()
	}
	if err != nil {
		n.log.add(f.entry(t.addr, err))
		return nil, err
	}
	var failure Entry
	for i, r := range routes {
		var conn net.Conn
		addr, routeErr := n.admit(f, r)
		if routeErr == nil {
			share := max(dialTimeout/time.Duration(len(routes)), 5*time.Second)
			if conn, routeErr = n.gateway.dial(ctx, f.protocol, r, share); routeErr == nil {
				n.log.add(f.entry(addr, nil))
				return conn, nil
			}
		}
		// An allowed address that failed says more than a denied one.
		if i == 0 || errors.As(err, new(denial)) && !errors.As(routeErr, new(denial)) {
			failure, err = f.entry(addr, routeErr), routeErr
		}
	}
	if ctx.Err() == nil {
		n.log.add(failure)
	}
	return nil, err
}

func (g *Gateway) target(address netip.AddrPort) (target, error) {
	t := target{addr: address.Addr(), port: address.Port()}
	switch {
	case t.addr == gatewayAddr():
		t.name, t.addr = HostName, loopbackAddr()
	case synthetic(t.addr):
		name, known := g.names.name(t.addr)
		if !known {
			return t, denial("the name behind this address is forgotten; look it up again")
		}
		t.name, t.addr = name, netip.Addr{}
	}
	return t, nil
}

// routes returns at least one route, which the policy has yet to judge.
func (n *Network) routes(ctx context.Context, protocol string, t target) ([]route, error) {
	var proxy *url.URL
	if protocol == "tcp" {
		var err error
		if proxy, err = n.gateway.proxyFor(t); err != nil {
			return nil, err
		}
	}
	if t.addr.IsValid() {
		return []route{{target: t, proxy: proxy}}, nil
	}
	if err := n.Policy().checkLookup(t.name); err != nil {
		return nil, err
	}
	addrs, err := n.lookup(ctx, t.name, proxy != nil)
	if proxy != nil {
		return []route{{target: t, proxy: proxy, candidates: addrs}}, nil
	}
	var routes []route
	for _, t.addr = range addrs {
		routes = append(routes, route{target: t})
	}
	return routes, err
}

// dial follows a route that was admitted. For plain HTTP through a proxy, the
// connection ends at the proxy.
func (g *Gateway) dial(ctx context.Context, protocol string, r route, timeout time.Duration) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if r.proxy == nil {
		return g.config.Dial(ctx, protocol, netip.AddrPortFrom(r.target.addr, r.target.port).String())
	}
	conn, err := g.dialProxy(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return conn, nil
}
