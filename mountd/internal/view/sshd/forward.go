package sshd

import (
	"context"
	"io"
	"math"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"
)

// serveForward is ssh -L and -W.
func serveForward(ctx context.Context, guest Guest, offer ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(offer.ExtraData(), &to) != nil || to.Port == 0 || to.Port > math.MaxUint16 || !local(to.Host) {
		_ = offer.Reject(ssh.Prohibited, "only the sandbox's own ports are forwarded; write localhost:PORT")
		return
	}
	conn, err := guest.Dial(ctx, uint16(to.Port))
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(conn, channel)
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	go func() {
		// The requests end when the client closes the channel.
		ssh.DiscardRequests(requests)
		<-sent
		_ = conn.Close()
	}()
	if _, err := io.Copy(channel, conn); err == nil {
		_ = channel.CloseWrite()
		<-sent
	}
}

func local(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}
