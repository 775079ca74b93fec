package network

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

const maxForwards = 64

// Forward leads a port of the host's loopback to the guest, and returns the
// forward as it was made: host port 0 takes a free one.
func (v *Service) Forward(ctx context.Context, s *sandbox.Sandbox, forward sandbox.Forward) (sandbox.Forward, error) {
	var opened uint16
	err := s.Configure(ctx, func(settings *sandbox.Settings) (err error) {
		others := withoutForward(settings.Forwards, forward.Host)
		if len(others) >= maxForwards {
			return fs.Errorf(syscall.EDQUOT, "a sandbox may forward %d ports; remove one with forward -d", maxForwards)
		}
		if forward.Host, err = v.listen(s, forward); err != nil {
			return err
		}
		opened, settings.Forwards = forward.Host, append(others, forward)
		return nil
	})
	if err != nil && opened != 0 {
		v.endpointsOf(s).unlisten(opened)
	}
	return forward, err
}

// Unforward stops listening on a host's port. Open connections go on.
func (v *Service) Unforward(ctx context.Context, s *sandbox.Sandbox, port uint16) error {
	return s.Configure(ctx, func(settings *sandbox.Settings) error {
		others := withoutForward(settings.Forwards, port)
		if len(others) == len(settings.Forwards) {
			return fs.Errorf(syscall.ENOENT, "the host's port %d does not lead to %s; its ctl lists those that do", port, s.Name())
		}
		v.endpointsOf(s).unlisten(port)
		settings.Forwards = others
		return nil
	})
}

func withoutForward(all []sandbox.Forward, port uint16) []sandbox.Forward {
	return slices.DeleteFunc(slices.Clone(all), func(f sandbox.Forward) bool { return f.Host == port })
}

func (v *Service) listen(s *sandbox.Sandbox, forward sandbox.Forward) (uint16, error) {
	e := v.endpointsOf(s)
	e.unlisten(forward.Host)
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(forward.Host)})
	if err != nil {
		return 0, fs.Errorf(fs.Errno(err), "the host's port %d cannot be had: %w; choose another, or 0 for a free one", forward.Host, err)
	}
	port := uint16(listener.Addr().(*net.TCPAddr).Port)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners[port] = listener
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(100 * time.Millisecond) // out of descriptors
			default:
				go relay(conn, s, forward.Guest)
			}
		}
	}()
	return port, nil
}

func (e *endpoints) unlisten(port uint16) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if listener := e.listeners[port]; listener != nil {
		_ = listener.Close()
		delete(e.listeners, port)
	}
}

func (e *endpoints) stopListening() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		_ = listener.Close()
	}
	clear(e.listeners)
}

// relay passes on each side's end of input, and resets the client if the guest fails.
func relay(client *net.TCPConn, s *sandbox.Sandbox, port uint16) {
	defer client.Close()
	server, err := s.Dial(context.Background(), port)
	if err != nil {
		_ = client.SetLinger(0)
		return
	}
	defer server.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(server, client); err != nil {
			_ = server.Close()
		} else if half, ok := server.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	if _, err := io.Copy(client, server); err != nil {
		_ = client.SetLinger(0)
		return
	}
	_ = client.CloseWrite()
	<-sent
}
