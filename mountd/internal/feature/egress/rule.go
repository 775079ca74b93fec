package egress

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/net/idna"

	"harness/fs"
)

// A Rule is a set of destinations: a name, the names below one, an address or
// a range of them, on all ports or some.
type Rule struct {
	name      string // "*", "*.example.com" or "example.com"; "" for addresses
	prefix    netip.Prefix
	low, high uint16 // 0 for every port
}

// ParseRule reads HOST, *.HOST, *, an address or a CIDR range, with an optional
// :PORT or :LOW-HIGH. It also takes a URL that has no path.
func ParseRule(text string) (Rule, error) {
	rule, problem := parseRule(strings.ToLower(strings.TrimSpace(text)))
	if problem != "" {
		return Rule{}, fs.Errorf(syscall.EINVAL, "%q is not a network rule: %s", text, problem)
	}
	return rule, nil
}

func parseRule(text string) (rule Rule, problem string) {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		text = strings.TrimSuffix(rest, "/")
	}
	host, ports := splitPorts(text)
	if ports != "*" {
		low, high, isRange := strings.Cut(ports, "-")
		if !isRange {
			high = low
		}
		if rule.low, rule.high = parsePort(low), parsePort(high); rule.low == 0 || rule.high < rule.low {
			return rule, "a port is a number from 1 to 65535, or a range such as 8000-8100"
		}
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		if addr = embedded(addr); addr == gatewayAddr() {
			addr = loopbackAddr()
		}
		rule.prefix = netip.PrefixFrom(addr, addr.BitLen())
		return rule, ""
	}
	if strings.Contains(host, "/") {
		prefix, err := netip.ParsePrefix(host)
		switch {
		case err != nil:
			return rule, "write a range as in 10.0.0.0/8, and a host without a path"
		case prefix.IsSingleIP():
			return parseRule("[" + prefix.Addr().String() + "]:" + ports)
		case prefix.Addr().Is4In6():
			return rule, "write a range of IPv4 addresses as in 10.0.0.0/8"
		}
		rule.prefix = prefix.Masked()
		return rule, ""
	}
	if rule.name, problem = parsePattern(host); rule.name == HostName || rule.name == "localhost" {
		rule.name, rule.prefix = "", netip.PrefixFrom(loopbackAddr(), 32)
	}
	return rule, problem
}

// splitPorts returns "*" for the ports if text has none.
func splitPorts(text string) (host, ports string) {
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		if host, ports, found := strings.Cut(inner, "]:"); found {
			return host, ports
		}
		return strings.TrimSuffix(inner, "]"), "*"
	}
	colon := strings.LastIndexByte(text, ':')
	if colon >= 0 && (strings.Count(text, ":") == 1 || strings.Contains(text[:colon], "/")) {
		return text[:colon], text[colon+1:]
	}
	return text, "*"
}

func parsePort(text string) uint16 {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

func parsePattern(host string) (pattern, problem string) {
	if host == "*" {
		return host, ""
	}
	wildcard := ""
	if strings.HasPrefix(host, "*.") || strings.HasPrefix(host, ".") {
		wildcard = "*."
		_, host, _ = strings.Cut(host, ".")
	}
	if strings.Contains(host, "*") {
		return "", "a wildcard stands alone or first, as in *.example.com; for addresses write a range such as 10.0.0.0/8"
	}
	if ascii, err := idna.Lookup.ToASCII(host); err == nil && !validName(canonicalName(host)) {
		host = ascii
	}
	if host = canonicalName(host); !validName(host) {
		return "", "write a name, an address or a range, as in example.com:443, *.example.com or 10.0.0.0/8"
	}
	return wildcard + host, ""
}

// String returns the text that ParseRule turns into the same rule.
func (r Rule) String() string {
	host := r.name
	switch {
	case host != "":
	case r.prefix == netip.PrefixFrom(loopbackAddr(), 32):
		host = HostName
	case r.prefix.IsSingleIP():
		host = r.prefix.Addr().String()
	default:
		host = r.prefix.String()
	}
	if r.low == 0 {
		return host
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if r.low == r.high {
		return fmt.Sprintf("%s:%d", host, r.low)
	}
	return fmt.Sprintf("%s:%d-%d", host, r.low, r.high)
}

// MarshalText returns String.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseRule.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

// Specific reports whether the rule is about one party: a name, the names
// below a domain that is not top-level, or one address.
func (r Rule) Specific() bool {
	if domain, wildcard := strings.CutPrefix(r.name, "*"); wildcard {
		return strings.Count(domain, ".") > 1
	}
	return r.name != "" || r.prefix.IsSingleIP()
}

func (r Rule) hasPort(port uint16) bool { return r.low == 0 || r.low <= port && port <= r.high }

func (r Rule) hasName(name string) bool {
	if suffix, wildcard := strings.CutPrefix(r.name, "*"); wildcard {
		return strings.HasSuffix(name, suffix)
	}
	return name != "" && name == r.name
}

func (r Rule) hasAddr(addr netip.Addr) bool {
	return r.prefix.Contains(addr) || r.prefix.Contains(embedded(addr))
}

func (r Rule) matches(t target) bool {
	return r.hasPort(t.port) && (r.hasName(t.name) || r.hasAddr(t.addr))
}
