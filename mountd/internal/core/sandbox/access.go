package sandbox

import (
	"context"
	"net"
	"time"

	"harness/fs/ninep"
)

// Dir returns a folder of the host that goes when the sandbox does.
func (s *Sandbox) Dir() string { return s.host.sandboxDir(s.id) }

// SameDisk returns the guest's root folder for work of many steps, which gets
// ESTALE if a checkout comes between them. Unlike Files it does not wait for
// the backlog.
func (s *Sandbox) SameDisk(ctx context.Context) (ninep.Tree, error) {
	first, release, err := s.filesNow(ctx)
	if err != nil {
		return ninep.Tree{}, err
	}
	release()
	return ninep.Root(func(ctx context.Context) (*ninep.Client, func(), error) {
		files, release, err := s.filesNow(ctx)
		if err == nil && files != first {
			release()
			return nil, nil, s.errReplaced()
		}
		return files, release, err
	}).WithOwner(s.Owner("")), nil
}

// Dial connects to a TCP port of the guest, waking it if need be.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	client, release, err := s.use(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	conn, err := client.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	return portConn{conn, s}, nil
}

// A portConn counts its traffic as use, and wakes a paused guest to write.
type portConn struct {
	net.Conn
	s *Sandbox
}

func (c portConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.s.Traffic().Sent.Add(int64(n))
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	c.s.lastUsed = time.Now()
	return n, err
}

func (c portConn) Write(p []byte) (int, error) {
	_, release, err := c.s.use(context.Background())
	if err != nil {
		return 0, err
	}
	// A server that does not read must not hold up a pause.
	release()
	n, err := c.Conn.Write(p)
	c.s.Traffic().Received.Add(int64(n))
	return n, err
}

func (c portConn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }
