package build

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/dockerfile"
)

// settings are those of the sandboxes that steps run in.
func (b *build) settings() sandbox.Settings {
	return sandbox.Settings{Bare: true, GuestAPI: sandbox.GuestOff, Attachments: sandbox.Attachments{Net: b.Net}}
}

var notInBoxName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func (b *build) openBox(shape sandbox.Shape, settings sandbox.Settings, disk cas.Root, message string) error {
	name := fmt.Sprintf("build-%.40s-%s", notInBoxName.ReplaceAllString(b.Name, "-"), strings.ToLower(rand.Text()[:6]))
	box, err := b.host.CreateTemporary(sandbox.Order{Name: name, Shape: shape, Backend: b.Backend, Settings: settings}, disk, message)
	if err == nil {
		b.box = box
	}
	return err
}

func (b *build) closeBox() {
	if b.box != nil && b.box.Listed() {
		b.warnIf(b.box.Remove(context.Background()), "removing a build's sandbox failed")
	}
	b.box = nil
}

// failedIn keeps the sandbox as a step has left it, and adds to the error how to get in.
func (b *build) failedIn(ctx context.Context, cause error, config dockerfile.Config, vars []string) error {
	if ctx.Err() != nil || b.Maker != "" {
		return cause
	}
	box := b.box
	enter := []string{"harness", "exec", box.Name(), "--pty", "--cwd", dirOf(config)}
	if _, err := box.User(ctx, userOf(config)); err == nil {
		enter = append(enter, "--user", userOf(config))
	} else {
		enter = append(enter, "--user", "root")
	}
	vars = slices.DeleteFunc(slices.Concat(dockerfile.Proxies(b.Args), vars), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !sandbox.IsVariable(name)
	})
	if err := box.Keep(ctx, vars); err != nil {
		return cause
	}
	b.box = nil
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed[b.Name] = leftover{box, box.Info().LastUsed}
	return fmt.Errorf("%w\nThe sandbox %s is as that left it. To look around:\n  %s", cause, box.Name(), shellquote.Join(append(enter, "--", "/bin/sh")...))
}

func (b *build) runCommand(ctx context.Context, step dockerfile.Step) error {
	// An earlier step may have removed it.
	if err := b.makeFolder(ctx, step.Config.WorkDir, ""); err != nil {
		return err
	}
	if !step.Run.Offline {
		return b.runJob(ctx, step)
	}
	if err := b.setNet(ctx, "none"); err != nil {
		return err
	}
	if err := b.runJob(ctx, step); err != nil {
		return err
	}
	return b.setNet(ctx, b.Net)
}

func (b *build) setNet(ctx context.Context, policy string) error {
	defer b.network.Enforce(b.box)
	return b.box.Set(ctx, func(settings *sandbox.Settings) { settings.Net = policy })
}

func (b *build) runJob(ctx context.Context, step dockerfile.Step) error {
	script := step.Run.Script
	if script == "" {
		script = shellquote.Join(step.Run.Args...) + "\n"
	}
	dir := dirOf(step.Config)
	if step.Run.AtHome {
		dir = ""
	}
	var output *follower
	j, err := b.box.Run(map[job.Input][]byte{job.Cmd: []byte(script), job.Dir: []byte(dir)},
		job.Options{Args: step.Run.Args, Env: slices.Concat(dockerfile.Proxies(b.Args), step.Vars), User: userOf(step.Config), By: b.By},
		func(j *job.Job) { output = b.follow(ctx, j) })
	if output != nil {
		defer output.stop()
	}
	if err != nil {
		return err
	}
	status, err := j.Wait(ctx)
	if err != nil {
		return err
	}
	// What a step leaves running must not touch the next, which the cache could not repeat.
	killErr := b.box.SignalJob(ctx, j, syscall.SIGKILL)
	switch {
	case status.Phase == job.Failed:
		return fs.Errorf(syscall.ENOEXEC, "it did not start: %s", status.Reason)
	case status.Phase == job.Lost:
		return fs.Errorf(syscall.ECANCELED, "its sandbox crashed, or was stopped or removed")
	case status.Phase == job.Signaled && status.Number == int(syscall.SIGKILL):
		return fs.Errorf(syscall.ENOEXEC, "it was killed, perhaps for lack of memory; the build has %s", sandbox.FormatSize(b.Shape.Memory))
	case status.ExitCode() != 0:
		return fs.Errorf(syscall.ENOEXEC, "it ended with %s", status)
	case errors.Is(killErr, syscall.ESRCH):
		return nil
	}
	return killErr
}
