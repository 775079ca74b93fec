package pid1

import "encoding/binary"

const (
	maxFlows = 1 << 16

	ipHeaderSize  = 20
	tcpHeaderSize = 20
	protocolTCP   = 6

	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10
)

// flows are the TCP connections on which the guest may be waiting for the
// outside. Watching packets also finds those of containers, whose sockets the
// init can't see.
type flows map[endpoints]*flow

// endpoints are as in a packet to the guest: the source, then the destination.
type endpoints struct {
	addresses [8]byte
	ports     [4]byte
}

// A kernel heeds a reset only with the very number that it expects next. That is
// the first of these, unless it dropped something.
type flow struct{ delivered, acknowledged uint32 }

type segment struct {
	endpoints
	sequence, ack, size uint32
	flags               byte
}

func parseSegment(packet []byte) (s segment, ok bool) {
	const fragmentOffset = 0x1fff
	if len(packet) < ipHeaderSize || packet[0]>>4 != 4 || packet[9] != protocolTCP || binary.BigEndian.Uint16(packet[6:])&fragmentOffset != 0 {
		return s, false
	}
	tcp := packet[min(4*int(packet[0]&0xf), len(packet)):]
	if len(tcp) < tcpHeaderSize {
		return s, false
	}
	return segment{
		endpoints: endpoints{[8]byte(packet[12:]), [4]byte(tcp)},
		sequence:  binary.BigEndian.Uint32(tcp[4:]), ack: binary.BigEndian.Uint32(tcp[8:]),
		size: uint32(max(len(tcp)-4*int(tcp[12]>>4), 0)), flags: tcp[13],
	}, true
}

func (all flows) received(packet []byte) {
	switch s, ok := parseSegment(packet); {
	case !ok:
	case s.flags&(flagFIN|flagRST) != 0:
		delete(all, s.endpoints)
	case s.flags&flagSYN != 0 && len(all) < maxFlows:
		all[s.endpoints] = &flow{s.sequence + 1, s.sequence + 1}
	default:
		if f := all[s.endpoints]; f != nil && int32(s.sequence+s.size-f.delivered) > 0 {
			f.delivered = s.sequence + s.size
		}
	}
}

func (all flows) sent(packet []byte) {
	s, ok := parseSegment(packet)
	if !ok {
		return
	}
	if ends := s.reversed(); s.flags&flagRST != 0 {
		delete(all, ends)
	} else if f := all[ends]; f != nil && s.flags&flagACK != 0 {
		f.acknowledged = s.ack
	}
}

func (e endpoints) reversed() (r endpoints) {
	copy(r.addresses[copy(r.addresses[:], e.addresses[4:]):], e.addresses[:])
	copy(r.ports[copy(r.ports[:], e.ports[2:]):], e.ports[:])
	return r
}

func (e endpoints) reset(sequence uint32) []byte {
	const size, timeToLive = ipHeaderSize + tcpHeaderSize, 64
	packet := make([]byte, size)
	ip, tcp := packet[:ipHeaderSize], packet[ipHeaderSize:]
	ip[0], ip[3], ip[8], ip[9] = 4<<4|ipHeaderSize/4, size, timeToLive, protocolTCP
	copy(ip[12:], e.addresses[:])
	binary.BigEndian.PutUint16(ip[10:], checksum(0, ip))
	copy(tcp, e.ports[:])
	binary.BigEndian.PutUint32(tcp[4:], sequence)
	tcp[12], tcp[13] = tcpHeaderSize/4<<4, flagRST
	// The sum covers the addresses too, which lie just before.
	binary.BigEndian.PutUint16(tcp[16:], checksum(protocolTCP+tcpHeaderSize, packet[12:]))
	return packet
}

func checksum(sum uint32, words []byte) uint16 {
	for ; len(words) > 0; words = words[2:] {
		sum += uint32(binary.BigEndian.Uint16(words))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}
