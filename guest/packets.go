package guest

import (
	"io"
	"net"
	"sync"
	"syscall"

	"harness/fs"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// Every guest has the same IPv4 network. It asks port 53 of Gateway for names.
const (
	MTU     = protocol.MTU
	Address = protocol.Address
	Gateway = protocol.Gateway
)

// maxQueued is how many bytes of packets may wait for the guest before Write does.
const maxQueued = 1 << 20

// Packets is the host's side of the guest's network device: each Read and each
// Write is one IP packet. Both wait for as long as the guest is suspended.
type Packets struct {
	client *Client

	reading sync.Mutex
	reader  protocol.PacketReader

	mu      sync.Mutex
	changed sync.Cond
	stream  *mux.Stream // nil until the guest has had something to send
	queue   []byte
	err     error
}

// Packets returns the guest's network device, without asking the guest. It ends
// with c, and the next client finds the guest's outside connections reset.
func (c *Client) Packets() *Packets { return c.packets }

func newPackets(c *Client) *Packets {
	p := &Packets{client: c}
	p.changed.L = &p.mu
	return p
}

// accept takes the one stream that a guest may open for packets.
func (p *Packets) accept(stream *mux.Stream) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stream != nil || p.err != nil {
		return false
	}
	p.stream, p.reader.From = stream, stream
	p.changed.Broadcast()
	go p.send()
	return true
}

// Read waits for a packet. The buffer must hold MTU bytes.
func (p *Packets) Read(buf []byte) (int, error) {
	p.mu.Lock()
	for p.stream == nil && p.err == nil {
		p.changed.Wait()
	}
	err := p.err
	p.mu.Unlock()
	if err != nil {
		return 0, err
	}
	p.reading.Lock()
	defer p.reading.Unlock()
	packet, err := p.reader.Next()
	if err != nil {
		return 0, p.fail(p.client.explain(err))
	}
	if len(packet) > len(buf) {
		return 0, io.ErrShortBuffer
	}
	return copy(buf, packet), nil
}

// Write queues a copy of a packet. One that comes before the guest's first is
// dropped, since it can answer nothing.
func (p *Packets) Write(packet []byte) (int, error) {
	if len(packet) == 0 || len(packet) > MTU {
		return 0, fs.Errorf(syscall.EMSGSIZE, "a packet is %d bytes long; send 1 to %d", len(packet), MTU)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.queue) >= maxQueued && p.err == nil {
		p.changed.Wait()
	}
	if p.err != nil {
		return 0, p.err
	}
	if p.stream != nil {
		p.queue = protocol.AppendPacket(p.queue, packet)
		p.changed.Broadcast()
	}
	return len(packet), nil
}

// send writes at once all that was queued during its last write.
func (p *Packets) send() {
	for batch := p.take(nil); batch != nil; batch = p.take(batch[:0]) {
		if _, err := p.stream.Write(batch); err != nil {
			_ = p.fail(p.client.explain(err))
		}
	}
}

// take swaps the queue for an empty one. It returns nil after a failure.
func (p *Packets) take(empty []byte) (batch []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.queue) == 0 && p.err == nil {
		p.changed.Wait()
	}
	if p.err == nil {
		batch, p.queue = p.queue, empty
		p.changed.Broadcast()
	}
	return batch
}

// Close ends Read and Write. This client's guest then has no network.
func (p *Packets) Close() error {
	_ = p.fail(net.ErrClosed)
	return nil
}

// fail returns the first reason that it was given.
func (p *Packets) fail(reason error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		p.err, p.queue = reason, nil
		p.changed.Broadcast()
		if p.stream != nil {
			hangUp(protocol.Socket{Stream: p.stream})
		}
	}
	return p.err
}
