package pid1

import (
	"encoding/binary"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
	"harness/guest/netdev"
)

const deviceName = netdev.Name

// A tunnel carries the packets of the guest's one network device. It opens a
// stream at the first packet for each host, so a guest that sends none pays nothing.
type tunnel struct {
	device interface {
		Read(func(uintptr) bool) error
	} // as in syscall.RawConn
	fd int

	mu    sync.Mutex
	flows flows
}

func openTunnel() (*tunnel, error) {
	if underGVisor() {
		stopBlocking(packetsFD)
		return &tunnel{device: hostDevice(packetsFD), fd: packetsFD, flows: flows{}}, nil
	}
	fd, err := netdev.OpenTUN()
	if err != nil {
		return nil, err
	}
	device, err := pollable(fd).SyscallConn()
	return &tunnel{device: device, fd: fd, flows: flows{}}, err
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
