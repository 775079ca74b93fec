// Package netdev makes a guest's network devices, in the namespace of the calling
// thread. init does that, or for gVisor the host.
package netdev

import (
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

// Name is that of the device that leads out.
const Name = "eth0"

// OpenTUN makes that device, with its address and route. Each packet on the
// descriptor follows a virtio_net_hdr.
func OpenTUN() (int, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := configure(fd); err != nil {
		release(fd)
		return -1, err
	}
	return fd, nil
}

func configure(tun int) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer release(socket)
	request, err := unix.NewIfreq(Name)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err := unix.IoctlIfreq(tun, unix.TUNSETIFF, request); err != nil {
		return err
	}
	// IPv6 would keep looking for a router. A kernel without it has no such file.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+Name+"/disable_ipv6", []byte("1"), 0)
	// The usual first window holds a single packet of this size.
	_ = os.WriteFile("/proc/sys/net/ipv4/tcp_rmem", []byte("4096 2097152 6291456"), 0)
	for _, step := range []struct {
		call uint
		fill func()
	}{
		{unix.SIOCSIFMTU, func() { request.SetUint32(protocol.MTU) }},
		{unix.SIOCSIFADDR, func() { _ = request.SetInet4Addr(netip.MustParseAddr(protocol.Address).AsSlice()) }},
		{unix.SIOCSIFNETMASK, func() { _ = request.SetInet4Addr([]byte{255, 255, 255, 0}) }},
		{unix.SIOCSIFFLAGS, func() { request.SetUint16(unix.IFF_UP | unix.IFF_RUNNING | unix.IFF_NOARP) }},
	} {
		step.fill()
		if err := unix.IoctlIfreq(socket, step.call, request); err != nil {
			return err
		}
	}
	return addDefaultRoute(socket)
}

func addDefaultRoute(socket int) error {
	anywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	route := struct { // struct rtentry
		_                uintptr
		destination, via unix.RawSockaddrInet4
		mask             unix.RawSockaddrInet4
		flags            uint16
		_                [8]uintptr
	}{destination: anywhere, via: anywhere, mask: anywhere, flags: unix.RTF_UP | unix.RTF_GATEWAY}
	route.via.Addr = netip.MustParseAddr(protocol.Gateway).As4()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCADDRT, uintptr(unsafe.Pointer(&route))); errno != 0 {
		return errno
	}
	return nil
}

// RaiseLoopback brings lo up.
func RaiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer release(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func release(fd int) { _ = unix.Close(fd) } // it has no writes to flush
