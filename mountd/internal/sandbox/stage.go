package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"harness/cas"
	"harness/vmm"
)

// patchLimit is the most memory that is copied into a staged VMM. Each copy is
// private, so beyond this a memory file of its own costs the host less.
const patchLimit = 8 << 20

// A stage is a VMM that starts while a running machine is being saved, for the
// checkout or fork that follows. It maps a memory file near that machine's,
// which the host has cached, and is then given the pages that differ.
type stage struct {
	host  *Host
	file  *cas.Tree // the memory that it maps
	dir   string    // of its stand-in for a disk
	ready chan struct{}

	// These are set before ready is closed.
	standIn *cas.View
	vm      *vm
	err     error
}

// stageBeside readies a VMM for s to be restored in, if the memory is likely to
// be close to v.near. The caller defers s.unstage.
func (s *Sandbox) stageBeside(v *vm, likely cas.Root) {
	stager, ok := v.backend.(vmm.Stager)
	if !ok {
		return
	}
	h, file := s.host, v.near.Root()
	if _, ok := h.differing(file, likely); !ok {
		return
	}
	st := &stage{host: h, file: h.Store.OpenTree(file), dir: filepath.Join(h.scratchDir(), "stage-"+newID()), ready: make(chan struct{})}
	s.stage = st
	backend, shape := v.backend, v.shape
	go func() {
		defer close(st.ready)
		if st.standIn, st.err = h.Store.OpenView(cas.Empty(shape.Disk), st.dir, 0); st.err != nil {
			return
		}
		st.vm, st.err = h.launch(backend, shape, file, st.standIn, func(spec vmm.Spec) (vmm.Machine, error) {
			ctx, cancel := context.WithTimeout(h.ctx, restoreTime)
			defer cancel()
			return stager.Stage(ctx, spec)
		})
	}()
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

// run is Host.restore. It returns no machine if the stage does not suit.
func (st *stage) run(ctx context.Context, backend vmm.Backend, snap snapshot, disk *cas.View) (*vm, error) {
	h := st.host
	pages, ok := h.differing(st.file.Root(), snap.Trees[MemoryTree])
	if !ok {
		return nil, nil
	}
	state, err := h.readTree(snap.Trees[StateTree])
	if <-st.ready; err != nil || st.err != nil {
		return nil, errors.Join(err, st.err)
	}
	v := st.vm
	if v.backend != backend || v.shape.CPUs != snap.Shape.CPUs || st.standIn.Size() != disk.Size() {
		return nil, nil
	}
	if err := h.Files.Reopen(st.standIn, func() (*cas.View, error) { return disk, nil }); err != nil {
		return nil, err
	}
	_ = v.memory.Close()
	v.shape, v.disk, v.memory = snap.Shape, disk, h.Store.OpenTree(snap.Trees[MemoryTree])
	st.vm = nil
	ctx, cancel := context.WithTimeout(ctx, restoreTime)
	defer cancel()
	if err := v.machine.(vmm.Staged).Run(ctx, state, v.memory, pages); err != nil {
		v.discard()
		return nil, err
	}
	return v, nil
}

// restoreVMM uses the sandbox's stage if it has one that suits.
func (s *Sandbox) restoreVMM(ctx context.Context, backend vmm.Backend, snap snapshot) (*vm, error) {
	if s.stage != nil {
		v, err := s.stage.run(ctx, backend, snap, s.disk)
		if s.unstage(); v != nil {
			return v, nil
		}
		s.warnIf(err, "restoring in a VMM that was started ahead failed")
	}
	return s.host.restore(ctx, backend, snap, s.disk)
}

// unstage frees what is left of the sandbox's stage.
func (s *Sandbox) unstage() {
	st := s.stage
	if st == nil {
		return
	}
	s.stage = nil
	s.host.background.Go(func() {
		if <-st.ready; st.vm != nil {
			st.vm.discard()
		}
		if st.standIn != nil {
			_ = st.standIn.Close()
		}
		_, _ = st.file.Close(), os.RemoveAll(st.dir)
	})
}
