package object

import (
	"bytes"
	"testing"
)

func FuzzCodec(f *testing.F) {
	f.Add([]byte("text"))
	f.Add(new(encoder).appendStored(nil, 0, bytes.Repeat([]byte("abcd"), ChunkSize/4)))
	f.Fuzz(func(t *testing.T, input []byte) {
		var chunk, back [ChunkSize]byte
		decompress(&back, input)
		copy(chunk[:], input)
		stored := new(encoder).appendStored(nil, 0, chunk[:])
		if !bytes.Equal(stored, chunk[:]) && (len(stored) >= ChunkSize || !decompress(&back, stored) || back != chunk) {
			t.Fatal("a chunk does not come back from its stored form")
		}
	})
}

func FuzzLocations(f *testing.F) {
	f.Add(location{1, 2, 3}.encode())
	f.Add(Totals{1, 2}.encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		if at := decodeLocation(input); at.length > ChunkSize || at.exists() && !bytes.Equal(at.encode(), input) {
			t.Fatalf("%x was read as %+v", input, at)
		}
		if _, at, ok := parseLabel(input, location{}); ok && at.length > ChunkSize {
			t.Fatalf("the label %x was read as %+v", input, at)
		}
		if totals := decodeTotals(input); totals != (Totals{}) && !bytes.Equal(totals.encode(), input) {
			t.Fatalf("%x was read as %+v", input, totals)
		}
	})
}
