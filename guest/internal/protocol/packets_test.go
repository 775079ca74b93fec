package protocol

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func TestPacketsSurviveAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent [][]byte
		var batch []byte
		for i, size := range rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, MTU), rapid.Just(MTU)), 0, 20).Draw(t, "sizes") {
			sent = append(sent, bytes.Repeat([]byte{byte(i)}, size))
			batch = AppendPacket(batch, sent[i])
		}
		var reads []io.Reader
		for len(batch) > 0 {
			n := rapid.IntRange(1, len(batch)).Draw(t, "read")
			reads, batch = append(reads, bytes.NewReader(batch[:n])), batch[n:]
		}
		r := PacketReader{From: io.MultiReader(reads...)}
		for i, want := range sent {
			if got, err := r.Next(); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("packet %d has %d bytes, %v", i, len(got), err)
			}
		}
	})
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x01\x00a\x00\x00"))
	f.Add([]byte("\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		for r := (PacketReader{From: bytes.NewReader(stream)}); ; {
			packet, err := r.Next()
			if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPROTO) {
				return
			}
			if err != nil || len(packet) == 0 || len(packet) > MTU {
				t.Fatalf("got %d bytes, %v", len(packet), err)
			}
		}
	})
}
