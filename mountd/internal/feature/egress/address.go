package egress

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// By this name and address a guest reaches the host's loopback, on the ports
// that a rule allows.
const (
	HostName    = "host.internal"
	HostAddress = "10.0.2.2"
)

func guestAddr() netip.Addr    { return netip.AddrFrom4([4]byte{10, 0, 2, 15}) }
func gatewayAddr() netip.Addr  { return netip.AddrFrom4([4]byte{10, 0, 2, 2}) }
func loopbackAddr() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// A target is where a connection goes.
type target struct {
	name string     // "" if the guest gave an address
	addr netip.Addr // invalid until the name is resolved, or if only a proxy can
	port uint16
}

func (t target) host() string {
	if t.name != "" {
		return t.name
	}
	return t.addr.String()
}

func (t target) String() string { return net.JoinHostPort(t.host(), strconv.Itoa(int(t.port))) }

// embedded returns the IPv4 address that an IPv6 address stands for, and any
// other address as it is.
func embedded(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	if !addr.Is6() {
		return addr
	}
	b := addr.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}: // NAT64
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02: // 6to4
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

// unicast reports whether addr names one machine. Linux takes the unspecified
// address for its own loopback.
func unicast(addr netip.Addr) bool {
	if addr.Is4() {
		first := addr.As4()[0]
		return first != 0 && first < 224
	}
	return addr.IsValid() && !addr.IsUnspecified() && !addr.IsMulticast()
}

// internal reports whether a unicast address is not part of the Internet.
func internal(addr netip.Addr) bool {
	if addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast() {
		return true
	}
	if addr.Is6() {
		b := addr.As16()
		teredo := [4]byte(b[:4]) == [4]byte{0x20, 0x01}
		return b[0]&0xe0 != 0x20 || teredo
	}
	b := addr.As4()
	return b[0] == 100 && b[1]&0xc0 == 64 || // carrier-grade NAT
		b[0] == 198 && b[1]&0xfe == 18 || // benchmarking
		[3]byte(b[:3]) == [3]byte{192, 0, 0} || // protocol assignments
		b == [4]byte{168, 63, 129, 16} // Azure's host agent
}

// validName reports whether name is a lower-case host name that no resolver
// or proxy would read as an address, as they do 127.1 and 0x7f000001.
func validName(name string) bool {
	if len(name) > 253 {
		return false
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	last := labels[len(labels)-1]
	if digits, hex := strings.CutPrefix(last, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") != ""
	}
	return strings.Trim(last, "0123456789") != ""
}

// internalName reports whether name cannot be one of the Internet's.
func internalName(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	return dot < 0 || slices.Contains([]string{"localhost", "localdomain", "local", "internal", "lan", "home", "corp", "arpa"}, name[dot+1:])
}

func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
