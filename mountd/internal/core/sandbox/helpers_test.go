package sandbox_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

const small = 128 << 20

var errInjected = errors.New("an injected fault")

// A world is a host in a synctest bubble. Time passes there only while all wait,
// and synctest.Wait returns when all that was started has come to rest.
type world struct {
	*coretest.Env
	t *testing.T
}

func inWorld(t *testing.T, options coretest.Options, test func(*testing.T, world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, world{coretest.New(t, options), t}) })
}

func withMemory(limit int64) coretest.Options {
	return coretest.Options{Limits: sandbox.Limits{Memory: limit}}
}

func withExtension(e sandbox.Extension) coretest.Options {
	return coretest.Options{Extensions: func(*sandbox.Host) []sandbox.Extension { return []sandbox.Extension{e} }}
}

// start runs a call until it has ended or must wait.
func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func errOf[T any](_ T, err error) error { return err }

func (w world) tryCreate(name string, memory int64) error {
	shape := coretest.Shape()
	shape.Memory = memory
	return errOf(w.Host.Create(sandbox.Order{Name: name, Shape: shape}))
}

func (w world) commit(s *sandbox.Sandbox) *sandbox.Commit {
	w.t.Helper()
	commit, err := s.Commit(w.t.Context(), sandbox.CommitOptions{})
	w.Must(err)
	return commit
}

func (w world) checkout(s *sandbox.Sandbox, ref string) error {
	return s.Checkout(w.t.Context(), ref, sandbox.CheckoutOptions{})
}

func (w world) fork(s *sandbox.Sandbox, name, ref string) error {
	return errOf(s.Fork(w.t.Context(), name, sandbox.ForkOptions{Ref: ref}))
}

// write puts a word both in a guest's memory and on its disk.
func (w world) write(s *sandbox.Sandbox, word string) {
	w.t.Helper()
	w.Run(s, fmt.Sprintf("printf %%s %s | tee /dev/shm/word /word; sync", word))
}

// holds checks what write left. A guest that has booted since has "lost" in memory.
func (w world) holds(s *sandbox.Sandbox, memory, disk string) {
	w.t.Helper()
	got := w.Run(s, "cat /dev/shm/word 2>/dev/null || printf %s lost; printf %s ' '; cat /word")
	if want := memory + " " + disk; got != want {
		w.t.Fatalf("the memory and disk of %s hold %q, want %q", s.Name(), got, want)
	}
}

// shows checks the state and the status that users see, once all has come to rest.
func (w world) shows(s *sandbox.Sandbox, want string) {
	w.t.Helper()
	synctest.Wait()
	info := s.Info()
	if got := fmt.Sprint(info.State, " ", info.Status); got != want {
		w.t.Fatalf("%s shows %q (%v), want %q", s.Name(), got, info.Failure, want)
	}
	if (info.Status == sandbox.Broken) != (info.Failure != nil) {
		w.t.Fatalf("%s shows %q with the failure %v", s.Name(), want, info.Failure)
	}
}

func (w world) fails(err, want error) {
	w.t.Helper()
	if !errors.Is(err, want) {
		w.t.Fatalf("got %v, want %v", err, want)
	}
}

func (w world) hasMachines(want int) {
	w.t.Helper()
	synctest.Wait()
	if got := len(w.VMM.Machines()); got != want {
		w.t.Fatalf("there are %d machines, want %d", got, want)
	}
}
