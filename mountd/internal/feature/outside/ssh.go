package outside

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/view/sshd"
)

// Keys returns the public keys that may log in to a sandbox.
func (w *World) Keys(s *sandbox.Sandbox) *sshd.Keys { return &w.tiesOf(s).keys }

// ServeSSH is a sandbox's SSH server, for one connection. Any user name is root.
func (w *World) ServeSSH(ctx context.Context, s *sandbox.Sandbox, conn net.Conn) error {
	hostKey, err := sshd.HostKey(filepath.Join(w.config.Dir, "ssh-host-key"))
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	server := sshd.Server{HostKey: hostKey,
		Authorize: func(_ string, key ssh.PublicKey) bool { return w.Keys(s).Has(key) },
		Guest:     func(string) (sshd.Guest, error) { return sshGuest{s}, nil }}
	return server.Serve(ctx, conn)
}

type sshGuest struct{ *sandbox.Sandbox }

func (g sshGuest) Files(context.Context) (fs.Dir, error) { return ninep.Root(g.Sandbox.Files), nil }

func (g sshGuest) Start(ctx context.Context, command sshd.Command) (sshd.Process, error) {
	options := job.Options{Streamed: true, Env: command.Env}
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
	p := &sshProcess{ctx: ctx, sandbox: g.Sandbox}
	var err error
	p.job, err = g.Run(map[job.Input][]byte{job.Cmd: []byte(command.Line)}, options, func(j *job.Job) {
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

// An sshProcess is a job, for as long as its session lasts.
type sshProcess struct {
	ctx            context.Context
	sandbox        *sandbox.Sandbox
	job            *job.Job
	stdout, stderr *job.Reader
}

func (p *sshProcess) Write(input []byte) (int, error) {
	if err := p.sandbox.WriteJob(p.ctx, p.job, input); err != nil {
		return 0, err
	}
	return len(input), nil
}

func (p *sshProcess) CloseInput() error { return p.job.CloseInput(p.ctx) }

func (p *sshProcess) Resize(asked sshd.Size) error {
	size, err := sandbox.TerminalSize(int(asked.Cols), int(asked.Rows))
	if err == nil && p.sandbox.Info().State == sandbox.Paused {
		err = p.sandbox.Resume(p.ctx)
	}
	if err != nil {
		return err
	}
	return p.job.Resize(p.ctx, size)
}

func (p *sshProcess) Signal(signal syscall.Signal) error {
	return p.sandbox.SignalJob(context.WithoutCancel(p.ctx), p.job, signal)
}

func (p *sshProcess) Copy(stdout, stderr io.Writer) (sshd.Exit, error) {
	copies, ctx := errgroup.WithContext(p.ctx)
	copies.Go(func() error { return copyOutput(ctx, stdout, p.stdout) })
	copies.Go(func() error { return copyOutput(ctx, stderr, p.stderr) })
	if err := copies.Wait(); err != nil {
		return sshd.Exit{}, err
	}
	status, err := p.job.Wait(p.ctx)
	if err == nil && (status.Phase == job.Failed || status.Phase == job.Lost) {
		err = fs.Errorf(syscall.EIO, "job %s: %s", p.job.Name(), status)
	}
	return sshd.Exit{Code: status.ExitCode()}, err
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
