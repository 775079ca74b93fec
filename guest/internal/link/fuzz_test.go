package link

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"
	"testing/iotest"
)

// decode is the host's reading of what a guest sent.
func decode(t *testing.T, r io.Reader, n nonce) (payload []byte) {
	in := newInbox()
	answer, err := in.awaitWelcome(r, n)
	if len(answer.about) > maxAbout {
		t.Fatalf("took a welcome of %d bytes", len(answer.about))
	}
	for err == nil {
		var f frame
		var whole bool
		if f, whole, err = in.frame(n.tag()); whole {
			payload = append(payload, f.payload...)
		} else if err == nil {
			_, err = in.fill(r)
		}
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EPROTO) {
		t.Fatalf("ended with %v", err)
	}
	return payload
}

func sampleFrame(n nonce, number uint32) []byte {
	return stamp(append(make([]byte, headerSize), "payload"...), number, 0, n.tag())
}

func stamp(buf []byte, number, ack uint32, t tag) []byte {
	return outgoing{frame{number: number, ack: ack, size: len(buf) - headerSize, mark: inline}, buf}.stamp(t)
}

func FuzzHostDecoder(f *testing.F) {
	n := nonce([]byte("0123456789abcdef"))
	f.Add([]byte("stale"), append(welcome{version: Version, about: []byte("x")}.encode(n), sampleFrame(n, 0)...))
	f.Fuzz(func(t *testing.T, stale, sent []byte) {
		all := append(stale[:len(stale):len(stale)], sent...)
		if !bytes.Equal(decode(t, bytes.NewReader(all), n), decode(t, iotest.OneByteReader(bytes.NewReader(all)), n)) {
			t.Fatal("what is decoded depends on the size of reads")
		}
	})
}

// Whatever a guest has read, a hello after it is answered.
func FuzzGuestDecoder(f *testing.F) {
	first := hello{stream: nonce{1}, nonce: nonce{2}, anew: true}
	f.Add(append(first.encode(), sampleFrame(first.nonce, 0)...))
	f.Add(append(first.encode(), sampleFrame(first.nonce, 0)[:14]...))
	f.Fuzz(func(t *testing.T, before []byte) {
		last := hello{stream: newNonce(), nonce: newNonce(), anew: true}
		guest := &Guest{Accept: func(c *Conn) { c.Deliver(func([]byte) error { return nil }) }}
		var said bytes.Buffer
		_ = guest.Serve(struct {
			io.Reader
			io.Writer
		}{iotest.OneByteReader(io.MultiReader(bytes.NewReader(before), bytes.NewReader(last.encode()))), &said})
		guest.conn.detach()
		_ = guest.conn.Close()
		if answer, err := newInbox().awaitWelcome(&said, last.nonce); err != nil || !answer.accepted {
			t.Fatalf("got %+v, %v", answer, err)
		}
	})
}
