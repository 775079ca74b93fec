package netdev

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
)

const loopbackIndex = 1

// AddLoopbackIPv6 makes localhost mean 127.0.0.1 and then ::1, to every program.
//
// While ::1 is the only IPv6 address, glibc hides it from clients (AI_ADDRCONFIG)
// and offers it first to servers, so the two miss each other. A link-local address
// ends the hiding. A deprecated ::1 works as before but is sorted last, which
// suits the programs that try only one address.
func AddLoopbackIPv6() error {
	if unix.Access("/proc/sys/net/ipv6", unix.F_OK) != nil {
		return nil // a container's kernel may have no IPv6
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer release(fd)
	return errors.Join(setDeprecatedAddress(fd, netip.IPv6Loopback()), setDeprecatedAddress(fd, netip.MustParseAddr("fe80::1")))
}

func setDeprecatedAddress(netlink int, address netip.Addr) error {
	type message struct {
		header          unix.NlMsghdr
		body            unix.IfAddrmsg
		addressHeader   unix.RtAttr
		address         [16]byte
		lifetimesHeader unix.RtAttr
		lifetimes       unix.IfaCacheinfo
	}
	request, err := binary.Append(nil, binary.NativeEndian, message{
		unix.NlMsghdr{Len: uint32(binary.Size(message{})), Type: unix.RTM_NEWADDR,
			Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_REPLACE},
		unix.IfAddrmsg{Family: unix.AF_INET6, Prefixlen: 128, Flags: unix.IFA_F_NODAD, Index: loopbackIndex},
		unix.RtAttr{Len: unix.SizeofRtAttr + 16, Type: unix.IFA_LOCAL}, address.As16(),
		unix.RtAttr{Len: unix.SizeofRtAttr + unix.SizeofIfaCacheinfo, Type: unix.IFA_CACHEINFO}, unix.IfaCacheinfo{Valid: math.MaxUint32},
	})
	if err != nil {
		return err
	}
	if _, err := unix.Write(netlink, request); err != nil {
		return err
	}
	var reply [256]byte
	if _, err := unix.Read(netlink, reply[:]); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
