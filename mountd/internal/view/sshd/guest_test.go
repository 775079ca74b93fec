package sshd_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/creack/pty"

	"harness/fs"
	"harness/mountd/internal/view/sshd"
)

// A localGuest runs this machine's processes in a folder, and serves that
// folder as its root.
type localGuest struct {
	dir  string
	root fs.Dir
}

func (g localGuest) Files(context.Context) (fs.Dir, error) { return g.root, nil }

func (localGuest) Home() string { return "/root" }

func (localGuest) Notice() string { return "" }

func (g localGuest) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
}

func (g localGuest) Start(ctx context.Context, command sshd.Command) (sshd.Process, error) {
	if command.Line == "unstartable" {
		return nil, errors.New("the sandbox is stopped")
	}
	p := &localProcess{cmd: exec.CommandContext(ctx, "sh")}
	if command.Line != "" {
		p.cmd.Args = append(p.cmd.Args, "-c", command.Line)
	}
	p.cmd.Dir, p.cmd.Env = g.dir, append([]string{"PATH=" + os.Getenv("PATH")}, command.Env...)
	if size := command.Terminal; size != nil {
		var err error
		p.terminal, err = pty.StartWithSize(p.cmd, &pty.Winsize{Cols: size.Cols, Rows: size.Rows})
		p.WriteCloser, p.stdout = p.terminal, p.terminal
		return p, err
	}
	var errs [3]error
	p.WriteCloser, errs[0] = p.cmd.StdinPipe()
	p.stdout, errs[1] = p.cmd.StdoutPipe()
	p.stderr, errs[2] = p.cmd.StderrPipe()
	return p, errors.Join(errors.Join(errs[:]...), p.cmd.Start())
}

type localProcess struct {
	io.WriteCloser
	cmd            *exec.Cmd
	terminal       *os.File
	stdout, stderr io.Reader
}

func (p *localProcess) CloseInput() error {
	if p.terminal != nil {
		return nil
	}
	return p.Close()
}

func (p *localProcess) Resize(size sshd.Size) error {
	return pty.Setsize(p.terminal, &pty.Winsize{Cols: size.Cols, Rows: size.Rows})
}

func (p *localProcess) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

func (p *localProcess) Copy(stdout, stderr io.Writer) (sshd.Exit, error) {
	defer p.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if p.stderr != nil {
			_, _ = io.Copy(stderr, p.stderr)
		}
	}()
	_, _ = io.Copy(stdout, p.stdout)
	<-done
	_ = p.cmd.Wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return sshd.Exit{Signal: status.Signal()}, nil
	}
	return sshd.Exit{Code: p.cmd.ProcessState.ExitCode()}, nil
}
