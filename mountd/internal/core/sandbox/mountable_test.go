package sandbox_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm"
	_ "harness/vmm/gvisor"
)

// A mounter passes for gVisor, and counts the disks that it is asked to copy.
type mounter struct {
	vmm.Backend
	copies atomic.Int32
}

func (m *mounter) Platform() vmm.Platform {
	platform := m.Backend.Platform()
	platform.VMM = "gvisor"
	return platform
}

func (m *mounter) Rebuild(_ context.Context, from io.ReaderAt, size int64, path string) error {
	m.copies.Add(1)
	disk, err := io.ReadAll(io.NewSectionReader(from, 0, size))
	if err != nil {
		return err
	}
	return os.WriteFile(path, disk, 0o600)
}

func TestADefaultBackEndThatMountsCopiesOnlyDisksFromElsewhere(t *testing.T) {
	backend := &mounter{}
	e := coretest.New(t, coretest.Options{Wrap: func(inner vmm.Backend) vmm.Backend {
		backend.Backend = inner
		return backend
	}})
	source := e.Create("source")
	e.Run(source, "echo kept > /a")
	commit, err := source.Commit(t.Context(), sandbox.CommitOptions{})
	e.Must(err)
	// One with a service boots for itself, and not from a template.
	for name, start := range map[string]string{"plain": "", "serving": "true"} {
		shape := commit.Shape()
		shape.Service.Start, shape.Service.Ready, shape.Service.Patience = start, start, time.Minute
		_, err = e.Host.SaveBuilt(sandbox.Built{Name: name, Shape: shape, Disk: commit.Disk()}, nil, nil)
		e.Must(err)
	}
	boots := func(name, image string, copies int32) {
		t.Helper()
		order := sandbox.Order{Name: name, Shape: coretest.Shape()}
		order.Shape.Image = image
		var s *sandbox.Sandbox
		if name == "step" {
			s, err = e.Host.CreateTemporary(order, commit.Disk(), "a cached step")
		} else {
			s, err = e.Host.Create(order)
		}
		e.Must(err)
		if got, said := backend.copies.Swap(0), e.Run(s, "cat /a"); got != copies || said != "kept\n" {
			t.Errorf("%s took %d copies, want %d, and its file has %q", name, got, copies, said)
		}
	}
	boots("plain", "plain", 0)
	boots("serving", "serving", 0)
	boots("step", "busybox", 0)
	boots("copy", "source@main", 0)

	e.Must(os.RemoveAll(filepath.Join(e.Host.Dir, "mountable")))
	boots("unmarked", "plain", 1)
}
