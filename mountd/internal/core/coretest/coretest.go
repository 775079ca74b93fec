// Package coretest runs the core for a test: a real store and real sandboxes,
// whose machines are those of vmm/inprocess. It needs no VM and no mount, and
// may run in a testing/synctest bubble.
package coretest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/core/vmfiles"
	"harness/vmm"
	"harness/vmm/inprocess"
)

// Options say how an Env differs from the plainest.
type Options struct {
	Limits sandbox.Limits
	// KeepRemoved replaces the default period, and KeepNothing turns it off.
	KeepRemoved time.Duration
	KeepNothing bool
	// Spare keeps a machine ahead of the next create, as a daemon does.
	Spare bool
	// Staging starts the VMM of a checkout or a fork early, as QEMU does. With
	// Spare, that leaves a standby.
	Staging bool
	// Wrap, if set, stands between the host and the back end.
	Wrap func(vmm.Backend) vmm.Backend
	// FromBackup has the host take its home for a backup.
	FromBackup bool
	// Extensions builds features on a host that has not started yet.
	Extensions func(*sandbox.Host) []sandbox.Extension
}

// An Env is a home and the host that runs on it. Restart replaces Host and VMM,
// and reads Options again.
type Env struct {
	Options
	Host *sandbox.Host
	VMM  *inprocess.Backend

	t    testing.TB
	home string
}

// New starts a host on an empty home. At the test's end the host must close
// without an error, and leave no machine.
func New(t testing.TB, options Options) *Env {
	t.Helper()
	e := &Env{Options: options, t: t, home: t.TempDir()}
	e.start()
	t.Cleanup(e.close)
	return e
}

func (e *Env) start() {
	e.t.Helper()
	store, err := cas.Open(filepath.Join(e.home, "store"))
	e.Must(err)
	files := vmfiles.New(filepath.Join(e.home, "vm"), store)
	e.VMM = inprocess.New(opener(files))
	var backend vmm.Backend = e.VMM
	if e.Staging {
		backend = inprocess.Staging{Backend: e.VMM}
	}
	if e.Wrap != nil {
		backend = e.Wrap(backend)
	}
	keep := cmp.Or(e.KeepRemoved, sandbox.DefaultKeepRemoved)
	if e.KeepNothing {
		keep = 0
	}
	e.Host, err = sandbox.Open(sandbox.Config{Version: "test", KeepRemoved: keep, Dir: e.home, Store: store, Files: files,
		Backends: backends{backend}, Images: images{}, Limits: e.Limits, NoSpare: !e.Spare, FromBackup: e.FromBackup,
		Log: slog.New(slog.NewTextHandler(e.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: e.inspect}))})
	e.Must(err)
	var extensions []sandbox.Extension
	if e.Extensions != nil {
		extensions = e.Extensions(e.Host)
	}
	e.Must(e.Host.Start(extensions...))
}

// inspect fails the test at an illegal change of state, which may have no caller to hear of it.
func (e *Env) inspect(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok && errors.Is(err, sandbox.ErrTransition) {
		e.t.Error(err)
	}
	return attr
}

func (e *Env) close() {
	if err := errors.Join(e.Host.Close(), e.Host.Store.Close()); err != nil {
		e.t.Errorf("closing the host: %v", err)
	}
	for _, m := range e.VMM.Machines() {
		e.t.Errorf("the machine of %s has outlived its host", m.Hostname())
		m.Kill()
	}
}

// Restart closes the host, and starts another on the same home.
func (e *Env) Restart() {
	e.t.Helper()
	e.RestartAfter(func() {})
}

// RestartAfter is Restart with something done while the home is closed.
func (e *Env) RestartAfter(meanwhile func()) {
	e.t.Helper()
	e.close()
	meanwhile()
	e.start()
}

// PullPlug is Restart after a daemon that saved none of its machines.
func (e *Env) PullPlug() {
	e.t.Helper()
	for _, m := range e.VMM.Machines() {
		m.Crash()
	}
	e.Restart()
}

// Must ends the test at an error.
func (e *Env) Must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Shape is the smallest that a sandbox can have.
func Shape() sandbox.Shape {
	return sandbox.Shape{Image: "busybox", CPUs: 1, Memory: 128 << 20, Disk: 16 << 20}
}

// Create makes a sandbox of that Shape.
func (e *Env) Create(name string) *sandbox.Sandbox {
	e.t.Helper()
	s, err := e.Host.Create(sandbox.Order{Name: name, Shape: Shape()})
	e.Must(err)
	return s
}

// Get finds a sandbox, which is another value after every Restart.
func (e *Env) Get(name string) *sandbox.Sandbox {
	e.t.Helper()
	s, err := e.Host.Get(name)
	e.Must(err)
	return s
}

// Machine finds the newest machine that runs a sandbox's guest.
func (e *Env) Machine(s *sandbox.Sandbox) (found *inprocess.Machine) {
	e.t.Helper()
	for _, m := range e.VMM.Machines() {
		if m.Hostname() == s.Name() {
			found = m
		}
	}
	if found == nil {
		e.t.Fatalf("%s has no machine", s.Name())
	}
	return found
}

// Run runs a script that must succeed, and returns its output.
func (e *Env) Run(s *sandbox.Sandbox, script string) string {
	e.t.Helper()
	output, err := Exec(e.t.Context(), s, script)
	if err != nil {
		e.t.Fatalf("%s in %s: %v", script, s.Name(), err)
	}
	return output
}

// Exec runs a script as a job, and returns its output. Any end but exit 0 is an error.
func Exec(ctx context.Context, s *sandbox.Sandbox, script string) (string, error) {
	j, err := s.Run(map[job.Input][]byte{job.Cmd: []byte(script)}, job.Options{}, nil)
	if err != nil {
		return "", err
	}
	return Await(ctx, j)
}

// Await is the second half of Exec.
func Await(ctx context.Context, j *job.Job) (string, error) {
	status, err := j.Wait(ctx)
	if err != nil {
		return "", err
	}
	if status.ExitCode() != 0 {
		complaint, _ := readAll(ctx, j.Stderr)
		return "", errors.New(status.String() + ": " + complaint + j.Refusal())
	}
	return readAll(ctx, j.Stdout)
}

func readAll(ctx context.Context, output *job.Output) (string, error) {
	reader := output.Follow(false)
	defer reader.Close()
	var all []byte
	for buffer := make([]byte, 4096); ; {
		n, err := reader.Read(ctx, buffer)
		all = append(all, buffer[:n]...)
		if errors.Is(err, io.EOF) {
			return string(all), nil
		}
		if err != nil {
			return string(all), err
		}
	}
}
