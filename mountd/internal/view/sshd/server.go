// Package sshd is an SSH server for a machine that runs none. Commands,
// terminals, forwarded ports and SFTP all end in a Guest, never on the host.
//
// Only public keys authenticate. Nothing listens: the caller brings each
// connection.
package sshd

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"harness/fs"
)

const (
	handshakeTimeout = 2 * time.Minute // a user may be typing a passphrase
	maxChannels      = 256             // of one connection
)

// A Guest is the machine that a client logs in to.
type Guest interface {
	// Start runs a command. ctx ends when the session does; a process that is
	// still running then should be hung up, so that its Copy returns.
	Start(ctx context.Context, command Command) (Process, error)
	// Dial connects to a TCP port of the guest.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	// Files returns the guest's root folder.
	Files(ctx context.Context) (fs.Dir, error)
	// Home returns the folder where SFTP's relative paths start. It must be the
	// user's home, wherever commands start, since scp sends ~/x as plain x.
	Home() string
	// Notice returns a sentence for the start of each session's stderr, or "".
	Notice() string
}

// A Command is what a session runs.
type Command struct {
	Line     string // for a shell's -c; "" for a login shell
	Env      []string
	Terminal *Size // nil for pipes
}

// Size is that of a terminal.
type Size struct{ Cols, Rows uint16 }

// Exit is how a process ended. Signal is 0 unless one killed it.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

// A Process is a started command. Write is its input.
type Process interface {
	io.Writer
	CloseInput() error
	Resize(Size) error
	Signal(syscall.Signal) error
	// Copy passes the output on, to its end.
	Copy(stdout, stderr io.Writer) (Exit, error)
}

// A Server serves SSH connections.
type Server struct {
	HostKey ssh.Signer
	// Authorize says whether key may log in. The client need not have proved
	// that it holds the key yet, so it must have no effect.
	Authorize func(user string, key ssh.PublicKey) bool
	// Guest is called once a user is authenticated. The client sees its error.
	Guest func(user string) (Guest, error)
}

// Serve serves conn until it or ctx ends, and closes it.
func (s *Server) Serve(ctx context.Context, conn net.Conn) error {
	var channels sync.WaitGroup
	defer channels.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	config := &ssh.ServerConfig{
		ServerVersion: "SSH-2.0-harness",
		MaxAuthTries:  32, // an agent offers every key that it has
		PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !s.Authorize(meta.User(), key) {
				return nil, errors.New("the key is not registered")
			}
			return nil, nil
		},
	}
	config.AddHostKey(s.HostKey)
	late := time.AfterFunc(handshakeTimeout, cancel)
	client, offers, requests, err := ssh.NewServerConn(conn, config)
	late.Stop()
	if err != nil {
		return fs.Errorf(syscall.EACCES, "the SSH client did not log in: %w", err)
	}
	go ssh.DiscardRequests(requests)

	guest, err := s.Guest(client.User())
	open := make(chan struct{}, maxChannels)
	for offer := range offers {
		switch {
		case err != nil:
			_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		case len(open) == cap(open):
			_ = offer.Reject(ssh.ResourceShortage, "too many channels are open")
		default:
			open <- struct{}{}
			channels.Go(func() {
				defer func() { <-open }()
				serveChannel(ctx, guest, offer)
			})
		}
	}
	return err
}

func serveChannel(ctx context.Context, guest Guest, offer ssh.NewChannel) {
	switch offer.ChannelType() {
	case "session":
		serveSession(ctx, guest, offer)
	case "direct-tcpip":
		serveForward(ctx, guest, offer)
	default:
		_ = offer.Reject(ssh.UnknownChannelType, "only sessions and forwarded TCP ports are served")
	}
}
