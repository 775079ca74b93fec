package backend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"harness/guest"
	"harness/mountd/image"
	"harness/vmm"
)

// A specimen is a guest on ordinary files, with no store and no mount.
type specimen struct {
	dir    string
	spec   vmm.Spec
	kernel vmm.Kernel
	sink   vmm.FileSink
}

// newSpecimen makes the files of a BusyBox guest, in a new folder under parent.
func newSpecimen(ctx context.Context, cache image.Cache, parent string, memory int64) (*specimen, error) {
	kernel, err := cache.Kernel(ctx)
	if err != nil {
		return nil, err
	}
	busybox, err := cache.Image(ctx, "busybox")
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "trial-")
	if err != nil {
		return nil, err
	}
	s := &specimen{dir: dir, kernel: vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd}}
	s.sink, err = vmm.NewFileSink(filepath.Join(dir, "sink"), memory)
	s.spec = vmm.Spec{Dir: filepath.Join(dir, "vmm"), CPUs: 1, MemorySize: memory,
		Memory: filepath.Join(dir, "memory"), Disk: filepath.Join(dir, "disk"), Sink: s.sink}
	err = errors.Join(err,
		cache.WriteDisk(ctx, busybox, busybox.MinDisk, s.spec.Disk),
		os.Mkdir(s.spec.Dir, 0o700),
		os.WriteFile(s.spec.Memory, nil, 0o600),
		os.Truncate(s.spec.Memory, memory),
	)
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *specimen) remove() {
	_ = s.sink.Close()
	_ = os.RemoveAll(s.dir)
}

// try boots the guest. If the back end captures memory, a new VMM must then
// bring back what the guest held there.
func (s *specimen) try(ctx context.Context, b vmm.Backend, bootLimit time.Duration) error {
	booting, cancel := context.WithTimeout(ctx, bootLimit)
	defer cancel()
	machine, err := b.Boot(booting, s.spec, s.kernel)
	if err != nil {
		return cmp.Or(booting.Err(), err)
	}
	defer machine.Kill()
	var client *guest.Client
	err = whileAlive(booting, machine, func(ctx context.Context) (err error) {
		client, err = guest.Connect(ctx, machine.Dial)
		return err
	})
	if err != nil {
		return err
	}
	defer client.Close()
	if b.Platform().DiskOnly() {
		return nil
	}
	ctx, cancel = context.WithTimeout(ctx, patientLimit)
	defer cancel()
	word := rand.Text()
	state, err := s.capture(ctx, machine, client, word)
	if err != nil {
		return lateError{"capture", err}
	}
	if err := s.restore(ctx, b, state, word); err != nil {
		return lateError{"restore", err}
	}
	return nil
}

// A lateError is the failure of a trial whose guest had booted.
type lateError struct {
	step string
	error
}

func (e lateError) Unwrap() error { return e.error }

// capture has the guest keep a word, ends its VMM, and leaves the files ready for the next.
func (s *specimen) capture(ctx context.Context, machine vmm.Machine, client *guest.Client, word string) (state []byte, err error) {
	var capture vmm.Capture
	err = whileAlive(ctx, machine, func(ctx context.Context) error {
		if _, err := client.Wake(ctx, "trial"); err != nil {
			return err
		}
		if err := shell(ctx, client, "echo "+word+" >/dev/shm/word"); err != nil {
			return err
		}
		if err := client.Freeze(ctx); err != nil {
			return err
		}
		capture, err = machine.Capture(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.spec.Dir, s.spec.Memory = filepath.Join(s.dir, "next-vmm"), filepath.Join(s.dir, "next-memory")
	if err := errors.Join(os.Mkdir(s.spec.Dir, 0o700), s.writeMemory(capture)); err != nil {
		return nil, fmt.Errorf("%w: %w", errUntried, err)
	}
	machine.Kill()
	return capture.State, nil
}

// writeMemory makes the memory file of the first capture after a boot.
func (s *specimen) writeMemory(capture vmm.Capture) error {
	const step = 256 << 10
	file, err := os.OpenFile(s.spec.Memory, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer, zeros := make([]byte, step), make([]byte, step)
	for _, extent := range capture.Changed {
		for at, end := extent.Offset, extent.Offset+extent.Length; at < end; at += step {
			data := buffer[:min(step, end-at)]
			if _, err := capture.Memory.ReadAt(data, at); err != nil {
				return err
			}
			if bytes.HasPrefix(zeros, data) {
				continue
			}
			if _, err := file.WriteAt(data, at); err != nil {
				return err
			}
		}
	}
	return file.Truncate(s.spec.MemorySize)
}

func (s *specimen) restore(ctx context.Context, b vmm.Backend, state []byte, word string) error {
	memory, err := os.Open(s.spec.Memory)
	if err != nil {
		return fmt.Errorf("%w: %w", errUntried, err)
	}
	defer memory.Close()
	s.spec.Content = memory
	machine, err := b.Restore(ctx, s.spec, state)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	defer machine.Kill()
	return whileAlive(ctx, machine, func(ctx context.Context) error {
		client, err := wake(ctx, machine.Dial)
		if err != nil {
			return err
		}
		defer client.Close()
		return shell(ctx, client, "grep -qx "+word+" /dev/shm/word || { echo its memory is not what it was; exit 1; }")
	})
}

// whileAlive makes a call that needs the guest. If the VMM or ctx ends first, that is the error.
func whileAlive(ctx context.Context, machine vmm.Process, call func(context.Context) error) error {
	calling, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-machine.Done():
			cancel()
		case <-calling.Done():
		}
	}()
	err := call(calling)
	if err == nil {
		return nil
	}
	select {
	case <-machine.Done():
		return cmp.Or(machine.Err(), err)
	default:
		return cmp.Or(ctx.Err(), err)
	}
}

// wake connects to a guest that has just booted or been restored, and lets it run.
func wake(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*guest.Client, error) {
	client, err := guest.Connect(ctx, dial)
	if err != nil {
		return nil, err
	}
	if _, err := client.Wake(ctx, "trial"); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return client, nil
}

// shell runs a script that must succeed.
func shell(ctx context.Context, client *guest.Client, script string) error {
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	job, err := client.Start(ctx, guest.Command{ID: rand.Text(), Args: []string{"/bin/sh", "-ec", script},
		Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/", Merge: true})
	if err != nil {
		return err
	}
	var output bytes.Buffer
	exit, err := job.Copy(&output, &output)
	if err == nil && exit != (guest.Exit{}) {
		err = fmt.Errorf("the guest said %.200q", bytes.TrimSpace(output.Bytes()))
	}
	return err
}
