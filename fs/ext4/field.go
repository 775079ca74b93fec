package ext4

import (
	"encoding/binary"
	"hash/crc32"
)

// The filesystem is little-endian and its journal is big-endian.

func le16(b []byte, at int) uint32 { return uint32(binary.LittleEndian.Uint16(b[at:])) }
func le32(b []byte, at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }
func be16(b []byte, at int) uint32 { return uint32(binary.BigEndian.Uint16(b[at:])) }
func be32(b []byte, at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }

// join puts together a number whose halves are stored apart. It may be negative.
func join(high, low uint32) int64 { return int64(high)<<32 | int64(low) }

func divideUp(n, by int64) int64 { return (n + by - 1) / by }

// A checksum is a running CRC-32C as the kernel keeps it, never inverted.
type checksum uint32

const freshChecksum = ^checksum(0)

func (c checksum) add(p []byte) checksum {
	return ^checksum(crc32.Update(uint32(^c), crc32.MakeTable(crc32.Castagnoli), p))
}

func (c checksum) addNumber(n uint32) checksum {
	return c.add(binary.LittleEndian.AppendUint32(nil, n))
}

// addBlanking adds p as if the field that stores the checksum held zeros.
func (c checksum) addBlanking(p []byte, at, width int) checksum {
	return c.add(p[:at]).add(make([]byte, width)).add(p[at+width:])
}

func (c checksum) low() uint32 { return uint32(c) & 0xffff }
