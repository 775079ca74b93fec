package sshd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// ServeSandbox serves one connection to a sandbox.
func ServeSandbox(ctx context.Context, to ops.SSHServer, conn net.Conn) error {
	server := Server{HostKey: to.HostKey,
		Authorize: func(login string, key ssh.PublicKey) bool { return to.Admits(ctx, login, key) },
		Guest:     func(login string) (Guest, error) { return logIn(ctx, to, login), nil }}
	return server.Serve(ctx, conn)
}

// logIn takes the login name for a user of the guest. A client that was given none
// sends its own user's, so a name that the guest can't use means the sandbox's user.
func logIn(ctx context.Context, to ops.SSHServer, login string) Guest {
	user, exact := strings.CutPrefix(login, wire.ExactLogin)
	found, err := to.Sandbox.User(ctx, user)
	notice := ""
	if unusable := err; !exact && (errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOSYS)) {
		user = ""
		found, err = to.Sandbox.User(ctx, user)
		notice = fmt.Sprintf("logging in as %s, since %v", found.Name, unusable)
	}
	if err != nil {
		return refusal{err}
	}
	return sandboxGuest{to.Sandbox, to.Who, user, found.Home, notice}
}

// A refusal gives its reason in each session, where ssh and scp print it. A
// quiet client would say nothing of a channel that is rejected.
type refusal struct{ reason error }

func (r refusal) Start(context.Context, Command) (Process, error) { return nil, r.reason }
func (r refusal) Dial(context.Context, uint16) (net.Conn, error)  { return nil, r.reason }
func (r refusal) Files(context.Context) (fs.Dir, error)           { return nil, r.reason }
func (refusal) Home() string                                      { return "/" }
func (refusal) Notice() string                                    { return "" }

type sandboxGuest struct {
	*sandbox.Sandbox
	who, user, home, notice string
}

func (g sandboxGuest) Notice() string { return g.notice }

func (g sandboxGuest) Files(context.Context) (fs.Dir, error) {
	return g.LiveView().WithOwner(g.Owner(g.user)), nil
}

func (g sandboxGuest) Home() string { return g.home }

func (g sandboxGuest) Start(ctx context.Context, command Command) (Process, error) {
	options := job.Options{Streamed: true, Env: command.Env, By: g.who}
	if asked := command.Terminal; asked != nil {
		// A client that has no terminal itself asks for no size.
		size, err := sandbox.TerminalSize(int(cmp.Or(asked.Cols, 80)), int(cmp.Or(asked.Rows, 24)))
		if err != nil {
			return nil, err
		}
		options.Terminal = &size
	} else if command.Line == "" {
		options.Args = []string{"sh", "-l"}
	}
	p := &jobProcess{ctx: ctx, sandbox: g.Sandbox}
	var err error
	p.job, err = g.Run(map[job.Input][]byte{job.Cmd: []byte(command.Line), job.User: []byte(g.user)}, options, func(j *job.Job) {
		p.stdout, p.stderr = j.Stdout.Follow(true), j.Stderr.Follow(true)
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		if !p.job.Status().Ended() {
			_ = p.Signal(syscall.SIGHUP)
		}
	})
	return p, nil
}

// A jobProcess is a job, for as long as its session lasts.
type jobProcess struct {
	ctx            context.Context
	sandbox        *sandbox.Sandbox
	job            *job.Job
	stdout, stderr *job.Reader
}

func (p *jobProcess) Write(input []byte) (int, error) {
	if err := p.sandbox.WriteJob(p.ctx, p.job, input); err != nil {
		return 0, err
	}
	return len(input), nil
}

func (p *jobProcess) CloseInput() error { return p.job.CloseInput(p.ctx) }

func (p *jobProcess) Resize(asked Size) error {
	size, err := sandbox.TerminalSize(int(asked.Cols), int(asked.Rows))
	if err == nil && p.sandbox.Info().State == sandbox.Paused {
		err = p.sandbox.Resume(p.ctx)
	}
	if err != nil {
		return err
	}
	return p.job.Resize(p.ctx, size)
}

func (p *jobProcess) Signal(signal syscall.Signal) error {
	return p.sandbox.SignalJob(context.WithoutCancel(p.ctx), p.job, signal)
}

func (p *jobProcess) Copy(stdout, stderr io.Writer) (Exit, error) {
	copies, ctx := errgroup.WithContext(p.ctx)
	copies.Go(func() error { return copyOutput(ctx, stdout, p.stdout) })
	copies.Go(func() error { return copyOutput(ctx, stderr, p.stderr) })
	if err := copies.Wait(); err != nil {
		return Exit{}, err
	}
	status, err := p.job.Wait(p.ctx)
	if err == nil && (status.Phase == job.Failed || status.Phase == job.Lost) {
		err = fs.Errorf(syscall.EIO, "job %s: %s", p.job.Name(), status)
	}
	return Exit{Code: status.ExitCode()}, err
}

func copyOutput(ctx context.Context, to io.Writer, from *job.Reader) error {
	defer from.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(ctx, buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}
