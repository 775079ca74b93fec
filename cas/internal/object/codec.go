package object

import (
	"math/bits"

	"github.com/klauspost/compress/s2"
)

// A chunk that shrinks by less than an eighth is not worth decoding on each read.
const maxCompressed = ChunkSize - ChunkSize/8

// After this many chunks in a row have not shrunk, only one in as many is tried,
// and those that do not look random.
const hopelessRun = 16

// An encoder gives objects their stored form: an S2 block for a chunk that
// compresses, else its own bytes.
type encoder struct {
	misses int
}

func (e *encoder) appendStored(dst []byte, level uint8, content []byte) []byte {
	if level > 0 {
		return append(dst, content...)
	}
	if e.misses < hopelessRun || e.misses%hopelessRun == 0 || !looksRandom(content) {
		//nolint:staticcheck // S2 has a successor, but is part of the format.
		if block := s2.Encode(dst[len(dst):cap(dst)], content); len(block) <= maxCompressed {
			e.misses = 0
			return append(dst, block...)
		}
	}
	e.misses++
	return append(dst, content...)
}

// looksRandom samples 133 bytes. Random ones take 104 values, give or take 4.
func looksRandom(chunk []byte) bool {
	var seen [4]uint64
	for i := 0; i < len(chunk); i += 31 {
		seen[chunk[i]/64] |= 1 << (chunk[i] % 64)
	}
	values := 0
	for _, word := range seen {
		values += bits.OnesCount64(word)
	}
	return values >= 96
}

func isCompressed(level uint8, at location) bool { return level == 0 && at.length < ChunkSize }

// decompress fills chunk from an S2 block, if that holds exactly one chunk.
func decompress(chunk *[ChunkSize]byte, block []byte) bool {
	if n, err := s2.DecodedLen(block); err != nil || n != ChunkSize {
		return false
	}
	_, err := s2.Decode(chunk[:], block)
	return err == nil
}
