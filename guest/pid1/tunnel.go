package pid1

import (
	"encoding/binary"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

const deviceName = "eth0"

// A tunnel carries the packets of the guest's one network device. It opens a
// stream at the first packet for each host, so a guest that sends none pays nothing.
type tunnel struct {
	device syscall.RawConn
	fd     int

	mu    sync.Mutex
	flows flows
}

func openTunnel() (*tunnel, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := configure(fd); err != nil {
		closeAll(fd)
		return nil, err
	}
	device, err := pollable(fd).SyscallConn()
	return &tunnel{device: device, fd: fd, flows: flows{}}, err
}

func configure(tun int) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(socket)
	request, err := unix.NewIfreq(deviceName)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err := unix.IoctlIfreq(tun, unix.TUNSETIFF, request); err != nil {
		return err
	}
	// IPv6 would keep looking for a router. A kernel without it has no such file.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+deviceName+"/disable_ipv6", []byte("1"), 0)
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

// send passes on what programs send, to whichever host is current.
func (t *tunnel) send(current func() *host) {
	var to *host
	var stream *mux.Stream
	batch := make([]byte, 4*(protocol.PacketHeaderSize+protocol.MTU))
	for {
		size, err := t.collect(batch)
		if err != nil {
			report(failed("go on reading "+deviceName, err))
			return
		}
		if h := current(); h != to {
			if to = h; h != nil {
				if stream, _ = h.open(protocol.OpenPackets, nil); stream != nil {
					go t.receive(h, stream)
				}
			}
		}
		if stream != nil {
			_, _ = stream.Write(batch[:size]) // packets may be lost
		}
	}
}

// collect waits for a packet, and takes with it all that are ready and fit.
func (t *tunnel) collect(batch []byte) (size int, err error) {
	closed := t.device.Read(func(uintptr) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		for len(batch)-size >= protocol.PacketHeaderSize+protocol.MTU {
			packet := batch[size+protocol.PacketHeaderSize:]
			n, errno := t.transfer(unix.SYS_READV, new(offload), packet[:protocol.MTU])
			if errno == unix.EAGAIN {
				return size > 0
			} else if errno != 0 {
				err = errno
				return true
			}
			t.flows.sent(packet[:n])
			binary.LittleEndian.PutUint16(batch[size:], uint16(n))
			size += protocol.PacketHeaderSize + n
		}
		return true
	})
	if closed != nil {
		return 0, closed
	}
	return size, err
}

func (t *tunnel) receive(h *host, stream *mux.Stream) {
	defer func() { _ = stream.Close() }()
	packets := protocol.PacketReader{From: stream, Wide: true}
	for {
		packet, err := packets.Next()
		if err != nil {
			return
		}
		t.mu.Lock()
		// What an earlier host left in the stream must not follow the resets.
		if h.link.Err() == nil {
			t.flows.received(packet)
			t.deliver(packet)
		}
		t.mu.Unlock()
	}
}

// deliver never blocks. The kernel may drop the packet, as any network may.
func (t *tunnel) deliver(packet []byte) {
	header := offloadFor(packet)
	_, _ = t.transfer(unix.SYS_WRITEV, &header, packet)
}

// transfer returns the size of the packet, which follows its header.
func (t *tunnel) transfer(call uintptr, header *offload, packet []byte) (int, syscall.Errno) {
	const headerSize = unsafe.Sizeof(*header)
	parts := [2]unix.Iovec{{Base: &header.flags, Len: uint64(headerSize)}, {Base: &packet[0], Len: uint64(len(packet))}}
	n, _, errno := unix.RawSyscall(call, uintptr(t.fd), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	return int(n - headerSize), errno
}

// resetAll ends the connections whose other ends went with the last host. A
// program that only reads would otherwise wait for ever.
func (t *tunnel) resetAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.flows) == 0 {
		return
	}
	for ends, f := range t.flows {
		t.deliver(ends.reset(f.delivered))
		t.deliver(ends.reset(f.acknowledged))
	}
	clear(t.flows)
}
