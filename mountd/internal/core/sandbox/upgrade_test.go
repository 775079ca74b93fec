package sandbox_test

import (
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm"
)

// upgraded is a back end that restores none of the memory that it captured before.
type upgraded struct{ vmm.Backend }

func (b upgraded) Platform() vmm.Platform {
	platform := b.Backend.Platform()
	platform.Version += ".1"
	return platform
}

func TestAForkOfMemoryThatCannotBeRestoredGetsAdviceThatWorks(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	old, err := env.Create("box").Commit(t.Context(), sandbox.CommitOptions{})
	env.Must(err)
	env.Must(env.Get("box").Stop(t.Context()))
	env.Wrap = func(backend vmm.Backend) vmm.Backend { return upgraded{backend} }
	env.Restart()
	box, id := env.Get("box"), sandbox.Short(old.ID)
	_, err = box.Fork(t.Context(), "fork", sandbox.ForkOptions{Ref: id})
	if fs.Errno(err) != syscall.ENOTSUP || !strings.Contains(err.Error(), "harness checkout --boot "+id+" first") {
		t.Fatalf("got %v", err)
	}
	env.Must(box.Checkout(t.Context(), id, sandbox.CheckoutOptions{Boot: true}))
	_, err = box.Commit(t.Context(), sandbox.CommitOptions{})
	env.Must(err)
	_, err = box.Fork(t.Context(), "fork", sandbox.ForkOptions{Ref: "HEAD"})
	env.Must(err)
}
