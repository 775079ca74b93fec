// Package egress is a guest's way out: it takes the raw IPv4 packets of a
// guest and makes the connections that they ask for, as an ordinary process.
//
// The guest never learns a real address from DNS. Each name gets a synthetic
// one, so the name behind a connection is known without trusting the guest.
// The name is resolved when the guest connects, and the policy judges the very
// address that is then dialled.
//
// The guest is hostile. Its connections, buffers, queries and log are bounded,
// and a link on which nothing was sent costs one goroutine and one buffer.
package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// A Resolver looks names up on the host. A *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Config is a Gateway's view of the host. Nil fields mean the real thing.
type Config struct {
	// NamesFile keeps synthetic addresses over a restart, if it is set.
	NamesFile string
	// Certificate returns what to show a guest that is toward a secret's
	// host. Without it no secret is swapped.
	Certificate func(host string) (*tls.Certificate, error)
	// Dial gets a numeric address, or else that of the proxy.
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Resolver Resolver
	// Proxy returns the host's proxy for a URL, or nil for none.
	Proxy func(*url.URL) (*url.URL, error)
	// OwnAddrs returns the addresses of the host's interfaces.
	OwnAddrs func() ([]netip.Addr, error)
	// Roots verify the hosts of secrets, and an https proxy.
	Roots *x509.CertPool
}

// A Gateway is what the networks of one home share.
type Gateway struct {
	config Config
	names  *nameTable
}

// Open returns a gateway that knows the names in config.NamesFile.
func Open(config Config) (*Gateway, error) {
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Proxy == nil {
		config.Proxy = httpproxy.FromEnvironment().ProxyFunc()
	}
	if config.OwnAddrs == nil {
		config.OwnAddrs = interfaceAddrs
	}
	names, err := openNames(config.NamesFile, maxNames)
	if err != nil {
		return nil, err
	}
	return &Gateway{config: config, names: names}, nil
}

// Close lets go of the names file.
func (g *Gateway) Close() error { return g.names.close() }

func interfaceAddrs() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, network := range networks {
		if network, ok := network.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			own = append(own, addr.Unmap())
		}
	}
	return own, err
}
