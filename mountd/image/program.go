package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// A program is a command of the host, and the package that provides it.
type program struct{ name, pkg string }

func aptGet() program    { return program{"apt-get", "apt"} }
func aptCache() program  { return program{"apt-cache", "apt"} }
func aptConfig() program { return program{"apt-config", "apt"} }
func dpkgDeb() program   { return program{"dpkg-deb", "dpkg"} }
func gnuTar() program    { return program{"tar", "tar"} }
func mke2fs() program    { return program{"mke2fs", "e2fsprogs"} }
func debugfs() program   { return program{"debugfs", "e2fsprogs"} }
func resize2fs() program { return program{"resize2fs", "e2fsprogs"} }
func depmod() program    { return program{"depmod", "kmod"} }
func xz() program        { return program{"xz", "xz-utils"} }

// find also looks in the sbin folders, which are not on a user's PATH.
func (p program) find() (string, error) {
	for _, name := range []string{p.name, "/usr/sbin/" + p.name, "/sbin/" + p.name} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fs.Errorf(syscall.ENOENT, "the program %s is missing: install the package %s", p.name, p.pkg)
}

// require reports missing programs before any time is spent on a build.
func require(programs ...program) error {
	for _, p := range programs {
		if _, err := p.find(); err != nil {
			return err
		}
	}
	return nil
}

// command prepares a run of p. If p is missing, starting it says so.
func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	path, err := p.find()
	cmd := command(ctx, path, args...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// command prepares a run that ends, with all its children, when ctx does.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// run waits for cmd. Its error quotes the end of what cmd complained of.
func run(ctx context.Context, cmd *exec.Cmd) error {
	var complaints bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stderr = &complaints
	}
	err := cmd.Run()
	var exit *exec.ExitError
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &exit):
		return fs.Errorf(syscall.EIO, "%s: %s", filepath.Base(cmd.Path), cmp.Or(lastLines(complaints.String()), exit.Error()))
	}
	return err
}

func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var out bytes.Buffer
	cmd.Stdout = &out
	err := run(ctx, cmd)
	return out.Bytes(), err
}

// pipe runs produce and consume side by side, and returns the error that came first.
func pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(produce(w))
	}()
	err := consume(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	r.Close()
	<-done
	return err
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "; ")
}
