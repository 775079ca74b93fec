package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/client"
	"harness/mountd/wire"
)

const (
	defaultSeconds = 120
	maxSeconds     = 24 * 60 * 60
	maxCommand     = 100 << 10
	exitTimedOut   = 124
	// killTime is how long a cancelled command gets to be seen to end.
	killTime = time.Minute
)

func (s *server) runTools() []tool {
	return []tool{define(s, "run", changes, "Run a script in a sandbox, and get its exit code and output. Of long output you get the start and the end. "+
		"Each call is a new shell: bash if the sandbox has it, else sh, unless a #! line names another. What is started with & keeps running. "+
		"For a long command or a server, set background.", s.run)}
}

type runInput struct {
	target
	Command    string            `json:"command" jsonschema:"the script"`
	Cwd        string            `json:"cwd,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	User       string            `json:"user,omitempty" jsonschema:"who runs it; the sandbox's user if left out"`
	Stdin      string            `json:"stdin,omitempty"`
	Seconds    int               `json:"timeout_seconds,omitempty" jsonschema:"after which it is killed; 120 if left out, unless it is in the background"`
	Background bool              `json:"background,omitempty" jsonschema:"answer at once with a job's name, for the tools wait and kill"`
}

// variables are the agent's, and the one that picks the shell.
func (in runInput) variables() map[string]string {
	env := map[string]string{wire.ShellVariable: "bash"}
	maps.Copy(env, in.Env)
	return env
}

func (in runInput) check() error {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return fs.Errorf(syscall.EINVAL, "command is empty")
	case len(in.Command) > maxCommand:
		return fs.Errorf(syscall.E2BIG, "command is over the limit of %d KiB; write it to a file, and run that", maxCommand>>10)
	case in.Seconds < 0 || in.Seconds > maxSeconds:
		return fs.Errorf(syscall.EINVAL, "timeout_seconds is %d, and must be from 1 to %d", in.Seconds, maxSeconds)
	}
	return nil
}

func (s *server) run(ctx context.Context, in runInput) ([]sdk.Content, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	box, err := s.find(ctx, in.target)
	if err != nil {
		return nil, err
	}
	if in.Background {
		return s.runInBackground(ctx, box, in)
	}
	stdout, stderr := newOutputs()
	limit, started := time.Duration(cmp.Or(in.Seconds, defaultSeconds))*time.Second, time.Now()
	code, err := s.runOrKill(ctx, box.ID, client.Command{Script: in.Command, User: in.User, Dir: in.Cwd, Env: in.variables(),
		Timeout: limit, Stdin: strings.NewReader(in.Stdin), Stdout: stdout, Stderr: stderr})
	if err != nil {
		return nil, err
	}
	answer := fmt.Sprint("exit code ", code)
	if code == exitTimedOut && time.Since(started) >= limit {
		answer += fmt.Sprintf(": killed after %s; raise timeout_seconds, or set background", limit)
	}
	return sayOutputs(answer, stdout, stderr), nil
}

// runOrKill ends the command if its call is cancelled. A job would outlive its client.
func (s *server) runOrKill(ctx context.Context, sandbox string, command client.Command) (int, error) {
	signals := make(chan os.Signal, 1)
	waiting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		signals <- syscall.SIGKILL
		time.AfterFunc(killTime, giveUp)
	})()
	command.Signals = signals
	return s.Daemon.Run(waiting, sandbox, command)
}
