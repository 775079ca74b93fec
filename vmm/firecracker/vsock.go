package firecracker

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
)

const (
	guestCID = 3
	linkPort = 1024
)

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	m.replaceLink(nil)
	conn, err := m.DialUnix(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = connect(conn)
	if !stop() {
		err = fmt.Errorf("connecting to the guest: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	m.replaceLink(conn)
	return conn, nil
}

func (m *machine) replaceLink(conn net.Conn) {
	m.linkMu.Lock()
	defer m.linkMu.Unlock()
	if m.link != nil {
		m.link.Close()
	}
	m.link = conn
}

// connect asks the VMM for the guest's port. It answers "OK hostport", or hangs
// up. The guest's bytes follow at once, so nothing is read ahead.
func connect(conn io.ReadWriter) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", linkPort); err != nil {
		return fmt.Errorf("connecting to the guest: %w", err)
	}
	var line [len("OK 4294967295\n")]byte
	for i := range line {
		if _, err := io.ReadFull(conn, line[i:i+1]); err != nil {
			return fmt.Errorf("the guest is not listening on vsock port %d: %w", linkPort, syscall.ECONNREFUSED)
		}
		if line[i] == '\n' {
			if strings.HasPrefix(string(line[:]), "OK ") {
				return nil
			}
			break
		}
	}
	return fmt.Errorf("firecracker answered a vsock connection with %q: %w", strings.TrimRight(string(line[:]), "\x00"), syscall.EPROTO)
}
