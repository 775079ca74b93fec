package pid1

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// An offload is the virtio_net_hdr before each packet of the network device.
type offload struct {
	flags, _            uint8
	headerSize, _       uint16
	sumStart, sumOffset uint16
}

// offloadFor has a large packet kept in single pages, which are always to be
// had. It also spares the kernel a TCP segment's checksum, as the link alters
// nothing: it leaves the sum half done, for whoever may pass the packet on.
func offloadFor(packet []byte) offload {
	const large, headers, sumOffset, fragment = 4096, 128, 16, 0x3fff
	if len(packet) < large {
		return offload{}
	}
	if packet[0] != 4<<4|ipHeaderSize/4 || packet[9] != protocolTCP || binary.BigEndian.Uint16(packet[6:])&fragment != 0 {
		return offload{headerSize: headers}
	}
	pseudoHeader := ^checksum(protocolTCP+uint32(len(packet)-ipHeaderSize), packet[12:ipHeaderSize])
	binary.BigEndian.PutUint16(packet[ipHeaderSize+sumOffset:], pseudoHeader)
	return offload{flags: unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, headerSize: headers, sumStart: ipHeaderSize, sumOffset: sumOffset}
}
