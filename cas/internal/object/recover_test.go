package object

import (
	"crypto/sha256"
	"slices"
	"testing"
)

func FuzzParsePack(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x10\x00 junk"))
	f.Fuzz(func(t *testing.T, junk []byte) {
		node := append([]byte{1, 0, 0, 0, 0, 0, 0, 0, 1}, make([]byte, sha256.Size)...)
		want, label := ID{1, sha256.Sum256(node)}.Key(), make([]byte, labelSize)
		putLabel(label, want, len(node))
		data, found := slices.Concat(junk, label, node, junk), false
		for key, at := range parsePack(data) {
			if got, _ := identify(data[at.offset:][:at.length], new([ChunkSize]byte)); got != key {
				t.Fatalf("%+v does not hold %x", at, key)
			}
			found = found || key == want
		}
		if !found {
			t.Fatal("the junk has hidden a sound node")
		}
	})
}
