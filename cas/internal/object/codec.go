package object

import "github.com/klauspost/compress/s2"

// A chunk that shrinks by less than an eighth is not worth decoding on each read.
const maxCompressed = ChunkSize - ChunkSize/8

// appendStored appends an object's stored form: an S2 block for a chunk that
// compresses, else its own bytes.
func appendStored(dst []byte, level uint8, content []byte) []byte {
	if level == 0 {
		//nolint:staticcheck // S2 has a successor, but is part of the format.
		if block := s2.Encode(dst[len(dst):cap(dst)], content); len(block) <= maxCompressed {
			return append(dst, block...)
		}
	}
	return append(dst, content...)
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
