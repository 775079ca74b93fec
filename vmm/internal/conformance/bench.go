package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/rig"
	"harness/vmm"
)

const (
	smallMemory = 128 << 20
	diskSize    = 64 << 20
	patience    = 20 * time.Minute
)

// A bench is a back end with a template: a guest booted once, for the cases to restore.
type bench struct {
	backend  vmm.Backend
	find     Finder
	kernel   vmm.Kernel
	shelf    *shelf
	disk     *image
	template snapshot
}

// A snapshot is the three files of a machine.
type snapshot struct {
	cpus         int
	memory, disk *image
	state        []byte
}

func newBench(t *testing.T, backend vmm.Backend) *bench {
	kernel := rig.Kernel(t)
	disk, err := os.ReadFile(rig.Disk(t, "busybox", diskSize))
	must(t, err)
	b := &bench{
		backend: backend,
		find:    findProcess,
		kernel:  vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd},
		shelf:   newShelf(t),
		disk:    newImage(diskSize, fs.Direct),
	}
	b.disk.store(disk, 0)
	return b
}

// A vm is a machine under test, with a link to its guest.
type vm struct {
	vmm.Machine
	t      *testing.T
	ctx    context.Context //nolint:containedctx // it lasts as long as the test
	bench  *bench
	spec   vmm.Spec
	client *guest.Client
	disk   *image
	file   *image // the memory that it maps
	stored *image // the memory as of the last stored capture
}

// prepare serves a snapshot's files for a machine that is yet to start.
func (b *bench) prepare(t *testing.T, from snapshot) *vm {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	// Longer than a socket's address can be.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	must(t, os.Mkdir(dir, 0o700))
	dump := &sink{image: newImage(from.memory.size, fs.Direct)}
	dump.path = b.shelf.path(dump)
	v := &vm{t: t, ctx: ctx, bench: b, disk: from.disk.clone(), file: from.memory, stored: from.memory}
	v.spec = vmm.Spec{
		Dir: dir, CPUs: from.cpus, MemorySize: from.memory.size,
		Memory: b.shelf.path(from.memory), Disk: b.shelf.path(v.disk), Sink: dump, Content: from.memory,
	}
	return v
}

func (v *vm) adopt(machine vmm.Machine, err error) {
	v.t.Helper()
	must(v.t, err)
	v.Machine = machine
	memory := v.file
	ctx, cancel := context.WithCancel(v.ctx)
	v.ctx = ctx
	go func() {
		// Whatever waits for a dead guest need not wait out our patience.
		<-machine.Done()
		if machine.Err() != nil {
			cancel()
		}
	}()
	v.t.Cleanup(func() {
		cancel()
		machine.Kill()
		if v.t.Failed() {
			v.t.Logf("the VMM's end: %v", machine.Err())
		}
		if memory.refused.Load() > 0 {
			v.t.Error("the VMM wrote to its memory file")
		}
	})
}

func (v *vm) connect() {
	v.t.Helper()
	client, err := guest.Connect(v.ctx, v.Dial)
	must(v.t, err)
	v.client = client
	stop := context.AfterFunc(v.ctx, func() { _ = client.Close() })
	v.t.Cleanup(func() {
		stop()
		_ = client.Close()
	})
	_, err = client.Wake(v.ctx, "conformance")
	must(v.t, err)
}

func (b *bench) boot(t *testing.T, cpus int, memory int64) *vm {
	t.Helper()
	v := b.prepare(t, snapshot{cpus: cpus, memory: newImage(memory, fs.Frozen), disk: b.disk})
	v.adopt(b.backend.Boot(v.ctx, v.spec, b.kernel))
	v.connect()
	return v
}

func (b *bench) restore(t *testing.T, from snapshot) *vm {
	t.Helper()
	v := b.prepare(t, from)
	v.adopt(b.backend.Restore(v.ctx, v.spec, from.state))
	v.connect()
	return v
}

// capture pauses the machine, and builds its memory from the changed pages alone.
func (v *vm) capture() (vmm.Capture, snapshot) {
	v.t.Helper()
	capture, err := v.Capture(v.ctx)
	must(v.t, err)
	memory := v.stored.clone()
	v.apply(memory, capture.Changed, capture.Memory)
	v.apply(memory, capture.Zeroed, newImage(memory.size, fs.Frozen))
	v.apply(memory, capture.Reverted, v.file)
	return capture, snapshot{cpus: v.spec.CPUs, memory: memory, disk: v.disk.clone(), state: capture.State}
}

func (v *vm) apply(memory *image, extents []vmm.Extent, from io.ReaderAt) {
	v.t.Helper()
	var end int64
	for _, e := range extents {
		if e.Offset < end || e.Length <= 0 || e.Offset%vmm.PageSize != 0 || e.Length%vmm.PageSize != 0 || e.Offset+e.Length > memory.size {
			v.t.Fatalf("after offset %d comes the extent %+v", end, e)
		}
		end = e.Offset + e.Length
		if other, ok := from.(*image); ok {
			memory.share(other, e)
			continue
		}
		for off := e.Offset; off < end; off += 1 << 20 {
			data := make([]byte, min(1<<20, end-off))
			_, err := from.ReadAt(data, off)
			must(v.t, err)
			memory.store(data, off)
		}
	}
}

func (v *vm) resume(after vmm.Capture) {
	v.t.Helper()
	must(v.t, v.Resume(v.ctx))
	if after.LinkLost {
		must(v.t, v.client.Continue(v.ctx, v.Dial))
	}
}

func (v *vm) store(s snapshot) {
	v.t.Helper()
	must(v.t, v.Stored())
	v.stored = s.memory
}

func (v *vm) commit() snapshot {
	v.t.Helper()
	capture, s := v.capture()
	v.resume(capture)
	v.store(s)
	return s
}

// swap goes on with the same guest and the same link in a new VMM.
func (v *vm) swap() *vm {
	v.t.Helper()
	_, s := v.capture()
	v.Kill()
	return v.continueFrom(s)
}

// continueFrom is the second half of swap.
func (v *vm) continueFrom(s snapshot) *vm {
	v.t.Helper()
	next := v.bench.prepare(v.t, s)
	next.adopt(v.bench.backend.Restore(next.ctx, next.spec, s.state))
	next.client = v.client
	stop := context.AfterFunc(next.ctx, func() { _ = next.client.Close() })
	v.t.Cleanup(func() { stop() })
	must(v.t, next.client.Continue(next.ctx, next.Dial))
	return next
}

func (v *vm) start(script string, stdin bool) *guest.Job {
	v.t.Helper()
	job, err := v.client.Start(v.ctx, guest.Command{
		ID: rand.Text(), Args: []string{"/bin/sh", "-ec", script}, Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, Dir: "/",
		Stdin: stdin, Merge: true,
	})
	must(v.t, err)
	return job
}

// finish returns the output of a job that must succeed.
func (v *vm) finish(job *guest.Job) string {
	v.t.Helper()
	var out bytes.Buffer
	exit, err := job.Copy(&out, &out)
	if err != nil || exit != (guest.Exit{}) {
		v.t.Fatalf("a job ended with %+v, %v: %s", exit, err, &out)
	}
	return strings.TrimSpace(out.String())
}

func (v *vm) sh(script string) string {
	v.t.Helper()
	return v.finish(v.start(script, false))
}

func (v *vm) expect(script, want string) {
	v.t.Helper()
	if got := v.sh(script); got != want {
		v.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

func (v *vm) await(what string, done func() bool) {
	v.t.Helper()
	for !done() {
		select {
		case <-v.ctx.Done():
			v.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
