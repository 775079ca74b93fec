package sandbox_test

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

type crashWitness struct {
	sandbox.NoHooks
	mu      sync.Mutex
	actions []string
}

func (*crashWitness) Name() string { return "witness" }

func (w *crashWitness) Witness(_ sandbox.Handle, h sandbox.Happening) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h.Action == "crash" || h.Action == "boot" {
		w.actions = append(w.actions, h.Action)
	}
}

func TestACrashIsToldUntilACheckout(t *testing.T) {
	witness := &crashWitness{}
	env := coretest.New(t, coretest.Options{Extensions: func(*sandbox.Host) []sandbox.Extension { return []sandbox.Extension{witness} }})
	env.Create("box")
	env.Restart()
	if env.Run(env.Get("box"), "true"); env.Get("box").Info().Crash != nil {
		t.Fatal("a clean restart counts as a crash")
	}
	env.PullPlug()
	env.Run(env.Get("box"), "true")
	env.Restart()
	box := env.Get("box")
	if info := box.Info(); info.Crash == nil || info.Status != sandbox.Ready {
		t.Fatalf("after a crash and a restart it is %s, with the crash %v", info.Status, info.Crash)
	}
	env.Must(box.Checkout(t.Context(), "HEAD", sandbox.CheckoutOptions{}))
	if box.Info().Crash != nil || !slices.Equal(slices.Compact(witness.actions), []string{"crash", "boot"}) {
		t.Errorf("after a checkout the crash is %v, and the witness heard %q", box.Info().Crash, witness.actions)
	}
}

func TestASyncedFolderOutlastsACrash(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	box := env.Create("box")
	env.Run(box, "echo kept >/root/note")
	env.Must(box.LiveRoot().Sync(t.Context()))
	env.Run(box, "echo lost >/root/note")
	machine := env.Machine(box)
	machine.Crash()
	<-machine.Done()
	if err := box.LiveRoot().Sync(t.Context()); !errors.Is(err, ninep.ErrLost) {
		t.Errorf("a sync after the crash gives %v", err)
	}
	if got := env.Run(box, "cat /root/note"); got != "kept\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestACutFileCallNamesTheCrash(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	box := env.Create("box")
	disk, _ := box.OpenLiveDisk(t.Context()) // these guests serve no files
	machine := env.Machine(box)
	machine.Crash()
	<-machine.Done()
	if err := disk.Explain(t.Context(), fs.Errorf(syscall.ESTALE, "%w", ninep.ErrLost)); fs.Errno(err) != syscall.EIO || errors.Is(err, ninep.ErrLost) {
		t.Errorf("got %v", err)
	}
	if err := disk.Explain(t.Context(), syscall.ESTALE); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("a failed condition has become %v", err)
	}
}
