// Package hostgit is the one way in which the daemon runs the host's git.
//
// That git runs no hook, file monitor, pager or housekeeping, takes no optional
// lock and reaches no network. Of the GIT_ variables it inherits only those that
// say where the user's configuration is. If the daemon is root and a repository
// is another user's, git runs as that user, with that user's home.
//
// A caller must not give it a git folder or a configuration that a guest wrote.
package hostgit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// A Git says where git runs, and as whom. It is a value: its methods return
// changed copies.
type Git struct {
	dir   string
	env   []string
	as    *syscall.Credential // nil for the daemon's own user
	stdin io.Reader
	limit int64 // of memory; 0 for none
}

// Scratch returns a git for a folder of the daemon's own. It reads nobody's
// configuration, and takes dir itself for the git folder.
func Scratch(dir string) Git {
	return Git{dir: dir, env: inherited()}.Env("GIT_DIR="+dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull,
		"HOME="+os.DevNull, "XDG_CONFIG_HOME="+os.DevNull)
}

func inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}, name)
	})
}

// Env adds variables, each as NAME=VALUE.
func (g Git) Env(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// Stdin gives git its input.
func (g Git) Stdin(r io.Reader) Git {
	g.stdin = r
	return g
}

// Memory makes git fail once it needs more than so many bytes. Files that it
// maps do not count.
func (g Git) Memory(limit int64) Git {
	g.limit = limit
	return g
}

func (g Git) getenv(name string) string {
	for _, variable := range slices.Backward(g.env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Output runs git, and returns what it printed, less one final newline.
func (g Git) Output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.Run(ctx, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Run runs git to its end. An error has the end of what git said, and ExitCode
// gives its status. A nil stdout discards the output.
func (g Git) Run(ctx context.Context, stdout io.Writer, args ...string) error {
	guards := []string{"--no-pager", "--no-optional-locks", "--no-replace-objects",
		"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
		"-c", "safe.bareRepository=explicit"}
	command := slices.Concat([]string{"git"}, guards, args)
	if g.limit > 0 {
		// ulimit fails only if the limit is lower already.
		command = append([]string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -d %d; exec "$@"`, g.limit>>10), "sh"}, command...)
	}
	return g.run(ctx, stdout, "git "+subcommand(args), command[0], command[1:]...)
}

func subcommand(args []string) string {
	for len(args) > 2 && args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

func (g Git) run(ctx context.Context, stdout io.Writer, what, program string, args ...string) error {
	var said tail
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, g.stdin, stdout, &said
	cmd.Env = g.Env("GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C").env
	// On SIGTERM git removes its lock files. Pdeathsig follows the thread that started it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: g.as, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return fs.Errorf(syscall.ENOENT, "this needs %s on the host, and the daemon's PATH has none; install it: %w", program, exec.ErrNotFound)
	case ExitCode(err) < 0:
		return fs.Errorf(fs.Errno(err), "%s in %s failed: %w", what, g.dir, err)
	default:
		return fs.Errorf(syscall.ENOEXEC, "%s in %s failed (%w), and said %q", what, g.dir, err, bytes.TrimSpace(said))
	}
}

// ExitCode returns the status with which git ended: 0 for a nil error, and -1
// if it did not start or was killed.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-1000):]
	return len(p), nil
}

// Split returns the records of an output in which each is followed by end.
func Split(output, end string) []string {
	if output == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(output, end), end)
}
