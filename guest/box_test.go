package guest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/guest"
	"harness/mountd/rig"
	"harness/vmm"
	"harness/vmm/qemu"
)

const (
	memorySize = 256 << 20
	patience   = 3 * time.Minute
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

// A box is a real guest and the current client of it.
type box struct {
	*guest.Client
	backend vmm.Backend
	spec    vmm.Spec
	vm      vmm.Machine
	folder  string
	jobs    int
}

func boot(t testing.TB) *box {
	t.Helper()
	kernel, disk := rig.Kernel(t), rig.Disk(t, "busybox", 256<<20)
	backend, err := qemu.New(t.Context(), qemu.Config{})
	check(t, err)
	b := &box{backend: backend, folder: t.TempDir()}
	b.spec = vmm.Spec{Dir: t.TempDir(), CPUs: 1, MemorySize: memorySize, Memory: filepath.Join(b.folder, "memory"), Disk: disk}
	check(t, os.WriteFile(b.spec.Memory, nil, 0o600))
	check(t, os.Truncate(b.spec.Memory, memorySize))
	b.vm, err = backend.Boot(within(t), b.spec, vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd})
	check(t, err)
	t.Cleanup(func() {
		b.vm.Kill()
		if b.Client != nil {
			check(t, b.Close())
		}
	})
	b.connect(t)
	b.wake(t, "box")
	return b
}

// connect starts the link anew.
func (b *box) connect(t testing.TB) {
	t.Helper()
	if b.Client != nil {
		check(t, b.Close())
	}
	ctx, cancel := context.WithCancelCause(within(t))
	defer cancel(nil)
	go func(vm vmm.Machine) {
		select {
		case <-vm.Done():
			cancel(vm.Err())
		case <-ctx.Done():
		}
	}(b.vm)
	var err error
	b.Client, err = guest.Connect(ctx, b.vm.Dial)
	check(t, err)
}

func (b *box) wake(t testing.TB, hostname string) []string {
	t.Helper()
	jobs, err := b.Wake(within(t), hostname)
	check(t, err)
	return jobs
}

// save ends the VMM, with its memory written back to the file, and returns its devices.
func (b *box) save(t testing.TB) []byte {
	t.Helper()
	capture, err := b.vm.Capture(within(t))
	check(t, err)
	memory, err := os.OpenFile(b.spec.Memory, os.O_WRONLY, 0)
	check(t, err)
	for _, e := range capture.Changed {
		_, err := io.Copy(io.NewOffsetWriter(memory, e.Offset), io.NewSectionReader(capture.Memory, e.Offset, e.Length))
		check(t, err)
	}
	check(t, memory.Close())
	b.vm.Kill()
	return capture.State
}

func (b *box) restore(t testing.TB, state []byte) {
	t.Helper()
	b.vm.Kill()
	var err error
	b.spec.Dir, err = os.MkdirTemp(b.folder, "vm")
	check(t, err)
	vm, err := b.backend.Restore(within(t), b.spec, state)
	check(t, err)
	b.vm = vm
}

func (b *box) start(t testing.TB, cmd guest.Command) *guest.Job {
	t.Helper()
	job, err := b.Start(within(t), cmd)
	check(t, err)
	return job
}

type result struct {
	stdout, stderr string
	exit           guest.Exit
}

func finish(t testing.TB, job *guest.Job) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	exit, err := job.Copy(&stdout, &stderr)
	check(t, err)
	return result{stdout.String(), stderr.String(), exit}
}

func (b *box) run(t testing.TB, cmd guest.Command) result {
	t.Helper()
	if cmd.ID == "" {
		b.jobs++
		cmd.ID = fmt.Sprint("run-", b.jobs)
	}
	defer b.Release(cmd.ID)
	return finish(t, b.start(t, cmd))
}

// sh runs a script that must succeed, and returns its trimmed output.
func (b *box) sh(t testing.TB, script string) string {
	t.Helper()
	r := b.run(t, guest.Command{Script: []byte(script), Timeout: patience})
	if r.exit != (guest.Exit{}) {
		t.Fatalf("%s: %+v", script, r)
	}
	return strings.TrimSpace(r.stdout)
}

// await waits until a shell condition holds.
func (b *box) await(t testing.TB, condition string) {
	t.Helper()
	b.sh(t, "until "+condition+"; do usleep 20000; done")
}

func within(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func briefly(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func failsWith(t testing.TB, err error, kind syscall.Errno) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
}
