package network

import (
	"io"

	"harness/mountd/internal/core/sandbox"
)

// countedPackets are a guest's, whether or not its policy lets them pass.
type countedPackets struct {
	io.ReadWriteCloser
	traffic *sandbox.Traffic
}

func (c countedPackets) Read(packet []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(packet)
	c.traffic.Sent.Add(int64(n))
	return n, err
}

func (c countedPackets) Write(packet []byte) (int, error) {
	n, err := c.ReadWriteCloser.Write(packet)
	c.traffic.Received.Add(int64(n))
	return n, err
}
