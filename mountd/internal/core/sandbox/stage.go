package sandbox

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"harness/cas"
	"harness/vmm"
)

// patchLimit is the most memory that is copied into a staged VMM. Each copy is
// private, so beyond this a memory file of its own costs the host less.
const patchLimit = 8 << 20

// A stage is a VMM that starts ahead of a checkout or a fork. It maps a memory
// file near the running machine's, which the host has cached, and is then given
// the pages that differ.
type stage struct {
	stageKind
	host  *Host
	file  *cas.Tree // the memory that it maps
	dir   string    // of its stand-in for a disk
	ready chan struct{}

	// These are set before ready is closed.
	standIn *cas.View
	vm      *vm
	err     error

	forked *vm        // the machine that it is to be a fork of, if any
	run    *stagedRun // nil until it is given a guest
}

// Stages of one kind can stand in for each other.
type stageKind struct {
	backend  vmm.Backend
	cpus     int
	diskSize int64
	memory   cas.Root
}

func (v *vm) stageKind() stageKind {
	return stageKind{v.backend, v.shape.CPUs, v.shape.Disk, v.near.Root()}
}

func (h *Host) startStage(kind stageKind) *stage {
	st := &stage{stageKind: kind, host: h, file: h.Store.OpenTree(kind.memory),
		dir: filepath.Join(h.scratchDir(), "stage-"+newID()), ready: make(chan struct{})}
	go func() {
		defer close(st.ready)
		if st.standIn, st.err = h.Store.OpenView(cas.Empty(kind.diskSize), st.dir, 0); st.err != nil {
			return
		}
		shape := Shape{CPUs: kind.cpus, Memory: kind.memory.Size}
		st.vm, st.err = h.launch(kind.backend, shape, kind.memory, st.standIn, func(spec vmm.Spec) (vmm.Machine, error) {
			ctx, cancel := context.WithTimeout(h.ctx, restoreTime)
			defer cancel()
			return kind.backend.(vmm.Stager).Stage(ctx, spec)
		})
	}()
	return st
}

// discard frees what is left of it.
func (st *stage) discard() {
	if st.run != nil {
		st.run.expiry.Stop()
		st.run.callOff()
	}
	if <-st.ready; st.vm != nil {
		st.vm.end()
	}
	if st.standIn != nil {
		_ = st.standIn.Close()
	}
	_, _ = st.file.Close(), os.RemoveAll(st.dir)
}

// stageBeside readies a VMM for s to be restored in, if the memory is likely to
// be close to v.near. The caller defers s.unstage.
func (s *Sandbox) stageBeside(v *vm, likely cas.Root) {
	if _, ok := v.backend.(vmm.Stager); !ok {
		return
	}
	h, kind := s.host, v.stageKind()
	if _, ok := h.differing(kind.memory, likely); !ok {
		return
	}
	if s.stage = h.claimStandby(func(sb *standby) bool { return sb.stageKind == kind }); s.stage == nil {
		s.stage = h.startStage(kind)
	}
}

// noteFork follows a fork of this instant. One that was too far from v.near has
// a memory file of its own, which the next forks can share.
func (v *vm) noteFork() {
	if _, ok := v.backend.(vmm.Stager); !ok {
		return
	}
	if _, ok := v.host.differing(v.near.Root(), v.memory.Root()); !ok {
		_ = v.near.Close()
		v.near = v.host.Store.OpenTree(v.memory.Root())
	}
}

// differing lists the pages to copy, unless they are too many or can't be told.
func (h *Host) differing(file, memory cas.Root) (pages []vmm.Extent, ok bool) {
	if memory.Size != file.Size {
		return nil, false
	}
	var size int64
	for extent, err := range h.Store.Diff(file, memory) {
		if size += extent.Length; err != nil || size > patchLimit {
			return nil, false
		}
		pages = append(pages, vmm.Extent(extent))
	}
	return pages, true
}

// restoreVMM uses the sandbox's stage if it has one that suits. The machine may
// then be connected already.
func (s *Sandbox) restoreVMM(ctx context.Context, backend vmm.Backend, snap snapshot) (v *vm, err error) {
	st := s.stage
	if st == nil {
		return s.host.restore(ctx, backend, snap, s.disk)
	}
	defer s.unstage()
	st.begin(backend, snap)
	ready, err := st.await()
	s.warnIf(err, "restoring in a VMM that was started ahead failed")
	if ready {
		v, err = st.handOver(ctx, s.disk)
	} else {
		s.unstage()
		v, err = s.host.restore(ctx, backend, snap, s.disk)
	}
	if err == nil && backend == st.backend {
		kind, owner := v.stageKind(), cmp.Or(st.forked, v)
		time.AfterFunc(standbyDelay, func() { s.host.keepStandby(kind, owner) })
	}
	return v, err
}

func (s *Sandbox) unstage() {
	if s.stage != nil {
		s.host.background.Go(s.stage.discard)
		s.stage = nil
	}
}
